"""Whether a client is in a transaction, and so holds locks and work that is not committed."""

from contextlib import suppress
from typing import Any

from nbsaga._engine.state import Entered


def is_in_a_transaction(entered: Entered) -> bool:
    for each in entered.value, entered.manager:
        if type(each).__name__.endswith(("Transaction", "Atomic")):
            return getattr(each, "is_active", True)
    return has_a_transaction_open(entered.value)


def has_a_transaction_open(client: Any) -> bool:
    """By the names that sqlite3, psycopg, asyncpg and SQLAlchemy use."""
    with suppress(Exception):  # it may have been closed
        return bool(_says_so(client))
    return False


def _says_so(client: Any) -> object:
    kind = type(client)
    if kind.__module__.startswith("psycopg"):
        return client.info.transaction_status
    if kind.__module__.startswith("sqlalchemy") and kind.__name__ == "Connection" and client.in_transaction():
        # It says so after any statement, also with autocommit. These drivers know better.
        driver = client.connection.driver_connection
        return not type(driver).__module__.startswith(("sqlite3", "psycopg")) or _says_so(driver)
    for name in "in_transaction", "is_in_transaction":
        if hasattr(kind, name):
            answer = getattr(client, name)
            return answer() if callable(answer) else answer
    return False
