"""The stored format: a header, then pages of entries. docs/stored-format.md describes it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from nbsaga._engine import SECOND, Event, Fault, Status, StepInfo, nanoseconds
from nbsaga.durable._errors import DurableError
from nbsaga.durable._exceptions import decode_error, encode_error
from nbsaga.durable._values import Unstorable, decode, encode

# A journal event with its time in UTC nanoseconds, and what replay needs beyond the event's text:
# None, an exception, or a value that can be stored (an output, an event's payload, a step's place).
Entry = tuple[Event, Any]

VERSION = 2
# A run's row has one of these as its status, or says how the run ended.
QUEUED = "queued"
UNFINISHED = (QUEUED, "running")

_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class StepOfFormat1(StepInfo):
    """Stored by version 0.1.0, which knew no scopes."""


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

    number: int
    id: str
    header: Header
    entries: list[Entry]
    pages: int
    # The process that wrote the last page, unless it let go of the run there.
    owner: str | None
    # How many of the messages in its inbox its journal has taken in.
    messages_taken: int

    @property
    def ended(self) -> bool:
        return bool(self.entries) and self.entries[-1][0].name == "run_ended"

    @property
    def status(self) -> Status:
        """How the run ended, or "running"."""
        status: Status = self.entries[-1][0].detail if self.ended else "running"
        return status


class Message(NamedTuple):
    """An "event" with its type and payload, or "terminate" with whether to roll back."""

    kind: str
    type: str | None
    payload: Any


def check_storable(value: object, subject: str, fix: str) -> None:
    try:
        encode(value)
    except Unstorable as what:
        raise TypeError(
            f"{subject} {what}. A durable run stores JSON values, tuples, sets, bytes, Decimals, UUIDs, "
            f"paths, times and NumPy's numbers. {fix}"
        ) from None


def check_output(value: object) -> None:
    check_storable(
        value,
        "it holds",
        "Convert it, or pass on an id by which to look it up. To drop an output that is not needed, "
        "make the action a `def` that returns nothing.",
    )


def write_header(header: Header) -> str:
    params = {name: encode(value) for name, value in header.params.items()}
    return _to_json(vars(header) | {"params": params, "faults": list(map(_write_fault, header.faults))})


def write_page(owner: str | None, messages_taken: int, entries: Sequence[Entry] = ()) -> str:
    rows = [
        [*event[:5], _write_item(_plain(event.detail)), _write_item(payload)] for event, payload in entries
    ]
    return _to_json({"owner": owner, "inbox": messages_taken, "entries": rows})


def _plain(detail: object) -> object:
    return tuple(detail) if isinstance(detail, StepInfo) else detail


def read_record(number: int, run_id: str, version: int, header_text: str, pages: Sequence[str]) -> Record:
    if version > VERSION:
        raise DurableError(
            f"run {run_id!r} is stored in format {version}, and this nbsaga reads up to format "
            f"{VERSION}. Upgrade to the version that stored it, or a later one."
        )
    with _reading(run_id):
        stored = json.loads(header_text)
        header = Header(
            stored["saga"],
            {name: decode(value) for name, value in stored["params"].items()},
            tuple(Fault(**fault) for fault in stored["faults"]),
            stored["seed"],
            stored["token"],
            stored["created"],
        )
        owner, messages_taken = None, 0
        entries: list[Entry] = []
        for text in pages:
            page = json.loads(text)
            owner, messages_taken = page["owner"], page["inbox"]
            for time, event, step, phase, attempt, detail, payload in page["entries"]:
                detail = _read_step(_read_item(detail)) if event == "step_started" else _read_item(detail)
                entries.append((Event(time, event, step, phase, attempt, detail), _read_item(payload)))
        return Record(number, run_id, header, entries, len(pages), owner, messages_taken)


def _read_step(facts: tuple[Any, ...]) -> StepInfo:
    return (StepInfo if len(facts) == len(StepInfo._fields) else StepOfFormat1)(*facts)


def write_message(message: Message) -> str:
    """The id tells two senders' equal messages apart."""
    return _to_json(message._asdict() | {"id": os.urandom(8).hex(), "payload": encode(message.payload)})


def read_message(run_id: str, text: str) -> Message:
    with _reading(run_id):
        message = json.loads(text)
        return Message(message.get("kind", "event"), message["type"], decode(message["payload"]))


def _write_fault(fault: Fault) -> dict[str, Any]:
    delay = None if fault.delay is None else nanoseconds(fault.delay, "delay") / SECOND
    return asdict(fault) | {"rate": float(fault.rate), "delay": delay}


def _write_item(item: object) -> Any:
    return {"$error": encode_error(item)} if isinstance(item, BaseException) else encode(item)


def _read_item(data: Any) -> Any:
    return decode_error(data["$error"]) if type(data) is dict and "$error" in data else decode(data)


@contextmanager
def _reading(run_id: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as damage:
        raise DurableError(
            f"the record of run {run_id!r} cannot be read ({type(damage).__name__}: {str(damage):.100}). "
            "Restore it from a backup, or delete it."
        ) from None
