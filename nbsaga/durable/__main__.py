"""A worker: python -m nbsaga.durable MODULE --db URL"""

import argparse
import importlib
import logging
import os
import sys
from typing import Any

from nbsaga import ConfigError, Saga, durable
from nbsaga._engine import log


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m nbsaga.durable",
        description="Serve the queued runs of a module's sagas, and take over those of dead processes.",
        epilog="On SIGTERM or Ctrl-C, running attempts end and other workers finish the runs.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "module", help="the module that defines or imports the sagas: shop.orders or orders.py"
    )
    parser.add_argument(
        "--db", required=True, metavar="URL", help="sqlite:///FILE or postgresql://HOST/DATABASE"
    )
    parser.add_argument("--concurrency", type=int, default=16, metavar="N", help="runs at work at once (16)")
    parser.add_argument("--until-idle", action="store_true", help="exit once nothing is left to do")
    # argparse would quote a misplaced URL, password and all.
    options, unknown = parser.parse_known_args()
    if unknown or "://" in options.module:
        parser.error("unexpected arguments. Give one module, and the database's URL after --db.")
    sagas = _sagas_in(options.module, parser)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    log.setLevel(logging.INFO)
    try:
        with durable.connect(options.db) as db:
            log.info("serving %s from %r", ", ".join(saga.name for saga in sagas), db)
            db.work(*sagas, concurrency=options.concurrency, until_idle=options.until_idle)
    except (durable.DurableError, ConfigError, ImportError) as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        return 130
    log.info("stopped")
    return 0


def _sagas_in(name: str, parser: argparse.ArgumentParser) -> list[Saga[..., Any]]:
    if name.endswith(".py"):
        folder, name = os.path.split(os.path.abspath(name.removesuffix(".py")))
        sys.path.insert(0, folder)
    if not name or name.startswith(".") or "/" in name:
        parser.error(f"{name!r} is no module. Write shop.orders, or shop/orders.py.")
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as missing:
        if not f"{name}.".startswith(f"{missing.name}."):
            raise
        parser.error(f"there is no module {name!r}. Start the worker in its folder, or give its file's path.")
    sagas = list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, Saga)))
    if not sagas:
        parser.error(f"module {name!r} has no saga. Define or import one there, with @nbsaga.saga.")
    return sagas


if __name__ == "__main__":
    sys.exit(main())
