"""Postgres. A process shows that it lives by an advisory lock, held by the connection on which it writes."""

import os
import time
from typing import Any

from dbos import DBOS
from sqlalchemy import URL, Connection, create_engine, event, inspect, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateSchema

# In seconds. When the server restarts, every process loses its lock, and one of them is the first to be back.
TIME_TO_RECONNECT = 2.0

_SCHEMA = "nbsaga"
# With these, each end notices within about a minute that the other's machine is gone.
_CLIENT_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_SESSION = """
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
        ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
        ('tcp_user_timeout', '60000'), ('idle_session_timeout', '0'),
        ('default_transaction_isolation', 'read committed'),
        ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))
    ) AS settings (name, wanted) USING (name)
"""
_HAS_LOCK = text("""
    SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
    AND lpad(to_hex(classid::bigint), 8, '0') || lpad(to_hex(objid::bigint), 8, '0') = :process
""")
_ONE_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('nbsaga'), 0)")


class Postgres:
    dbos_schema: str | None = "dbos"
    begin = "BEGIN"
    advice = "Check that the server is up, and the URL's host, port, user and password."

    def __init__(self, url: URL, process: str) -> None:
        self.process = process
        self._url = url.set(query={**_CLIENT_DEFAULTS, **url.query})
        self._driver: Any = None
        self._missing_since: dict[str, float] = {}
        self.engine = create_engine(
            self._url,
            pool_size=1,
            max_overflow=0,
            isolation_level="AUTOCOMMIT",
            execution_options={"schema_translate_map": {None: _SCHEMA}},
        )
        event.listen(self.engine, "connect", self._show_life)
        self.dbos_engine = create_engine(self._url, pool_size=6, max_overflow=0, pool_pre_ping=True)

    def open(self) -> None:
        DBOS.migrate(self._url.render_as_string(hide_password=False))

    def prepare(self, connection: Connection) -> None:
        connection.execute(_ONE_AT_A_TIME)
        # IF NOT EXISTS would need the right to make schemas, even where it exists.
        if not inspect(connection).has_schema(_SCHEMA):
            connection.execute(CreateSchema(_SCHEMA))

    def is_alive(self, connection: Connection, process: str) -> bool | None:
        """None while a process that shows no life may yet connect again."""
        if connection.execute(_HAS_LOCK, {"process": process}).first():
            self._missing_since.pop(process, None)
            return True
        now = time.monotonic()
        return None if now < self._missing_since.setdefault(process, now) + TIME_TO_RECONNECT else False

    def is_lost(self, failure: DBAPIError) -> bool:
        return failure.connection_invalidated or failure.statement is None

    def close(self) -> None:
        """The lock goes with the connection."""

    def disown(self) -> None:
        """In a forked child: leave the parent's connection alone, and do not make the parent seem alive."""
        if self._driver is not None and not self._driver.closed:
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), self._driver.fileno())

    def _show_life(self, driver: Any, _: object) -> None:
        self._driver = driver
        self._missing_since.clear()
        driver.execute(_SESSION)
        # Shared, because after a lost connection the server may still hold the earlier session's lock.
        key = int.from_bytes(bytes.fromhex(self.process), signed=True)
        driver.execute("SELECT pg_advisory_lock_shared(%s::bigint)", [key])
