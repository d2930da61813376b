"""nbsaga's tables. docs/stored-format.md describes them."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, MetaData, Table, Text

metadata = MetaData()
# SQLite numbers rows by itself only in a column of the type INTEGER.
_NUMBER = BigInteger().with_variant(Integer(), "sqlite")

runs = Table(
    "nbsaga_runs",
    metadata,
    # Never used twice, so that a new run with a deleted run's id meets nothing of that one.
    Column("number", _NUMBER, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("format", Integer, nullable=False),
    Column("saga", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("owner", Text),
    Column("turn", Text),
    Column("header", Text, nullable=False),
    Index("nbsaga_runs_by_status", "status", "saga"),
    sqlite_autoincrement=True,
)


def _texts_of_runs(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("run", _NUMBER, ForeignKey(runs.c.number, ondelete="CASCADE"), primary_key=True),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("json", Text, nullable=False),
        sqlite_with_rowid=False,
    )


pages = _texts_of_runs("nbsaga_pages")
inbox = _texts_of_runs("nbsaga_inbox")
