"""Runs that survive their process, stored in SQLite on one machine, or in Postgres for many.

with durable.connect("sqlite:///nbsaga.sqlite") as db:
    db.recover(transfer)
    run = db.run(transfer, {"amount": 100}, id="order-17")
"""

from nbsaga.durable._database import Database, connect
from nbsaga.durable._errors import DurableError

__all__ = ["Database", "DurableError", "connect"]
