"""Postgres. A process shows that it lives by an advisory lock, held by the connection on which it writes."""

import os
from typing import Any

from dbos import DBOS
from sqlalchemy import URL, Connection, NullPool, create_engine, event, text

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
        ('default_transaction_isolation', 'read committed')
    ) AS settings (name, wanted) USING (name)
"""
_IS_ALIVE = text("""
    SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
    AND lpad(to_hex(classid::bigint), 8, '0') || lpad(to_hex(objid::bigint), 8, '0') = :process
""")


class Postgres:
    schema = "dbos."
    begin = "BEGIN"
    skip_locked = "FOR UPDATE SKIP LOCKED"
    advice = "Check that the server is up, and the URL's host, port, user and password."

    def __init__(self, url: URL, process: str) -> None:
        self.process = process
        self._url = url.set(query={**_CLIENT_DEFAULTS, **url.query})
        self._driver: Any = None
        self.engine = create_engine(self._url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
        event.listen(self.engine, "connect", self._show_life)

    def open(self) -> Connection:
        DBOS.migrate(self._url.render_as_string(hide_password=False))
        return self.engine.connect()

    def is_alive(self, connection: Connection, process: str) -> bool:
        return connection.execute(_IS_ALIVE, {"process": process}).first() is not None

    def close(self) -> None:
        """The lock goes with the connection."""

    def disown(self) -> None:
        if self._driver is not None and not self._driver.closed:
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), self._driver.fileno())

    def _show_life(self, driver: Any, _: object) -> None:
        self._driver = driver
        driver.execute(_SESSION)
        # Shared, because after a lost connection the server may still hold the earlier session's lock.
        key = int.from_bytes(bytes.fromhex(self.process), signed=True)
        driver.execute("SELECT pg_advisory_lock_shared(%s::bigint)", [key])
