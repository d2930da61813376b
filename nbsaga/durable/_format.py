"""The stored format: a header, then pages of entries. docs/stored-format.md describes it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from nbsaga._engine import SECOND, Event, Fault, Status, StepInfo, nanoseconds
from nbsaga.durable._errors import DurableError
from nbsaga.durable._exceptions import decode_error, encode_error
from nbsaga.durable._values import Unstorable, decode, encode

# A journal event with its time in UTC nanoseconds, and what replay needs beyond the event's text:
# None, an exception, or a value that can be stored (an output, an event's payload, a step's place).
Entry = tuple[Event, Any]

VERSION = 1
# A stuck run's executor, in place of a process. It stays PENDING, so that DBOS's retention spares what is owed.
STUCK = "stuck"

_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


@dataclass(frozen=True)
class Header:
    """What a run needs in order to begin, or to begin again."""

    saga: str
    params: dict[str, Any]
    faults: tuple[Fault, ...]
    seed: int | None
    token: str
    # In UTC nanoseconds.
    created: int


@dataclass(frozen=True)
class Record:
    """A run as it is stored, at one moment."""

    id: str
    header: Header
    entries: list[Entry]
    pages: int
    # The process that wrote the last page, unless it let go of the run there.
    owner: str | None
    # How many of the events in its inbox are in its journal.
    events_taken: int

    @property
    def ended(self) -> bool:
        return bool(self.entries) and self.entries[-1][0][1] == "run_ended"

    @property
    def status(self) -> Status:
        """How the run ended, or "running"."""
        status: Status = self.entries[-1][0][5] if self.ended else "running"
        return status


def check_storable(value: object, subject: str, fix: str) -> None:
    try:
        encode(value)
    except Unstorable as what:
        raise TypeError(
            f"{subject} {what}. A durable run stores JSON values, tuples, sets, bytes, Decimals, UUIDs "
            f"and datetimes. {fix}"
        ) from None


def write_header(header: Header) -> dict[str, Any]:
    return {
        "format": VERSION,
        "saga": header.saga,
        "params": {name: encode(value) for name, value in header.params.items()},
        "faults": [_write_fault(fault) for fault in header.faults],
        "seed": header.seed,
        "token": header.token,
        "created": header.created,
    }


def write_page(owner: str | None, events_taken: int, entries: Sequence[Entry] = ()) -> str:
    rows = [
        [*event[:5], _write_item(_plain(event.detail)), _write_item(payload)] for event, payload in entries
    ]
    return _to_json({"format": VERSION, "owner": owner, "inbox": events_taken, "entries": rows})


def _plain(detail: object) -> object:
    return tuple(detail) if isinstance(detail, StepInfo) else detail


def read_record(run_id: str, inputs: str | None, pages: Sequence[str]) -> Record:
    with _reading(run_id):
        stored = _versioned(run_id, json.loads(inputs or "")["positionalArgs"][0])
        header = Header(
            stored["saga"],
            {name: decode(value) for name, value in stored["params"].items()},
            tuple(Fault(**fault) for fault in stored["faults"]),
            stored["seed"],
            stored["token"],
            stored["created"],
        )
        owner, events_taken = None, 0
        entries: list[Entry] = []
        for text in pages:
            page = _versioned(run_id, json.loads(text))
            owner, events_taken = page["owner"], page["inbox"]
            for time, event, step, phase, attempt, detail, payload in page["entries"]:
                detail = StepInfo(*_read_item(detail)) if event == "step_started" else _read_item(detail)
                entries.append((Event(time, event, step, phase, attempt, detail), _read_item(payload)))
        return Record(run_id, header, entries, len(pages), owner, events_taken)


def write_event(event_type: str, payload: object) -> str:
    """The id tells two senders' equal events apart."""
    return _to_json(
        {"format": VERSION, "id": os.urandom(8).hex(), "type": event_type, "payload": encode(payload)}
    )


def read_event(run_id: str, text: str) -> tuple[str, object]:
    with _reading(run_id):
        event = _versioned(run_id, json.loads(text))
        return event["type"], decode(event["payload"])


def _write_fault(fault: Fault) -> dict[str, Any]:
    delay = None if fault.delay is None else nanoseconds(fault.delay, "delay") / SECOND
    return asdict(fault) | {"rate": float(fault.rate), "delay": delay}


def _write_item(item: object) -> Any:
    return {"$error": encode_error(item)} if isinstance(item, BaseException) else encode(item)


def _read_item(data: Any) -> Any:
    return decode_error(data["$error"]) if type(data) is dict and "$error" in data else decode(data)


def _versioned(run_id: str, part: dict[str, Any]) -> dict[str, Any]:
    if part["format"] > VERSION:
        raise DurableError(
            f"run {run_id!r} is stored in format {part['format']}, and this nbsaga reads up to format "
            f"{VERSION}. Upgrade it: pip install --upgrade nbsaga"
        )
    return part


@contextmanager
def _reading(run_id: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as damage:
        raise DurableError(
            f"the record of run {run_id!r} cannot be read ({type(damage).__name__}: {str(damage):.100}). "
            "Restore it from a backup, or delete it."
        ) from None
