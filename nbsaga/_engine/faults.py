"""Faults to inject, and the choice of the fault that strikes an attempt."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Literal, Protocol, TypeAlias, get_args

from nbsaga._engine.config import fold, one_of, whole_number
from nbsaga._engine.context import StepContext
from nbsaga._engine.durations import Duration, nanoseconds
from nbsaga._engine.errors import ConfigError, did_you_mean
from nbsaga._engine.journal import Phase
from nbsaga._engine.state import StepState

Kind: TypeAlias = Literal["error", "lost-reply", "partial", "timeout", "late", "slow", "interrupt"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_ONLY_FOR = {"point": ["partial"], "delay": ["slow"], "error": ["error", "lost-reply", "partial"]}


@dataclass(frozen=True, repr=False)
class Fault:
    """A failure to inject into a step's action, or with `phase="undo"` into its handler.

    step        a step's name; `*` matches any text
    kind        "error" (the callable is not called), "lost-reply" (it runs, then an error), "partial" (it runs
                up to a `fault_point`), "timeout" (not called), "late" (a timeout, and the call is made once the
                run is over), "slow" (it runs after `delay`, 1 second by default) or "interrupt" (the action
                returns, and the run is terminated before the workflow goes on)
    error       an exception, or its class, to raise in place of `InjectedError`
    times       strike only the first attempts; by default, all of them
    occurrence  strike only this use of the name
    point       the label of the fault point for "partial"; by default, the first
    rate        the chance that an attempt is struck, under the run's `seed`

    Wherever a fault is taken, so is its text form, `[undo:]step[:kind[:times]]`.
    """

    step: str
    kind: Kind = "error"
    _: KW_ONLY
    phase: Phase = "do"
    times: int | None = None
    occurrence: int | None = None
    point: str | None = None
    delay: Duration | None = None
    rate: float = 1.0
    error: Exception | type[Exception] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.step, str) or not self.step.strip():
            raise ConfigError(f"a fault's step is {self.step!r:.80}. Write a step's name: Fault('charge').")
        whose = f"of the fault on {self.step!r}"
        object.__setattr__(self, "kind", one_of(self.kind, KINDS, f"the kind {whose}"))
        object.__setattr__(self, "phase", one_of(self.phase, ("do", "undo"), f"the phase {whose}"))
        for name in ("times", "occurrence"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(getattr(self, name), f"{name!r} {whose}", 1))
        for name, kinds in _ONLY_FOR.items():
            if getattr(self, name) is not None and self.kind not in kinds:
                fix = f"Write kind={' or '.join(map(repr, kinds))}."
                raise ConfigError(f"{name!r} {whose} has no effect on {self.kind!r}. {fix}")
        if self.kind == "interrupt" and self.phase == "undo":
            raise ConfigError(
                f"the fault on the undo of {self.step!r} is an 'interrupt', which strikes only actions. "
                "To break off a walk, write kind='error' or 'lost-reply'."
            )
        if self.error is not None:
            make_error(self.error, f"'error' {whose}")
        if self.delay is not None:
            nanoseconds(self.delay, f"'delay' {whose}")
        if not isinstance(self.rate, Real) or not 0 <= float(self.rate) <= 1:
            raise ConfigError(f"'rate' {whose} is {self.rate!r:.80}. Write a number from 0 to 1.")

    def matches(self, name: str) -> bool:
        """Whether a step of this name is one that the fault aims at."""
        if "*" not in self.step:
            return name == self.step
        first, *middle, last = self.step.split("*")
        position, end = len(first), len(name) - len(last)
        for part in middle:
            found = name.find(part, position, max(end, 0))
            if found < 0:
                return False
            position = found + len(part)
        return position <= end and name.startswith(first) and name.endswith(last)

    def __str__(self) -> str:
        """The text form, or the repr if the fault has none."""
        if self.rate == 1 and all(getattr(self, name) is None for name in ("occurrence", *_ONLY_FOR)):
            start = ("undo:" if self.phase == "undo" else "") + self.step
            wanted = (self.step, self.kind, self.phase, self.times)
            for text in (start, f"{start}:{self.kind}", f"{start}:{self.kind}:{self.times}"):
                if _split(text) == wanted:
                    return text
        return repr(self)

    def __repr__(self) -> str:
        options = ("phase", "times", "occurrence", "point", "delay", "rate")
        given = [f"{n}={getattr(self, n)!r}" for n in options if getattr(self, n) != getattr(Fault, n)]
        if self.error is not None:
            given.append(f"error={self.error.__name__ if isinstance(self.error, type) else repr(self.error)}")
        kind = [] if self.kind == "error" else [repr(self.kind)]
        return f"Fault({', '.join([repr(self.step), *kind, *given])})"


Faults: TypeAlias = Fault | str | Iterable[Fault | str]


def make_error(error: object, what: str, message: str = "") -> Exception:
    """The exception itself, or a new one of its class. `what` names it if it is neither."""
    if isinstance(error, Exception):
        return error.with_traceback(None)
    if not (isinstance(error, type) and issubclass(error, Exception)):
        raise ConfigError(
            f"{what} is {error!r:.80}. Write an Exception or its class, such as ConnectionError."
        )
    with suppress(Exception):
        return error(message)
    # It takes more than a message, so it goes without the details that its constructor would give it.
    try:
        return error.__new__(error, message)
    except Exception:
        raise ConfigError(
            f"{what} is a class that takes more than a message. Write: {error.__name__}(...)"
        ) from None


def parse_faults(faults: Faults | None) -> tuple[Fault, ...]:
    if faults is None:
        return ()
    many = isinstance(faults, Iterable) and not isinstance(faults, str | bytes | dict)
    return tuple(map(_parse_fault, faults if many else [faults]))  # type: ignore[arg-type]


def _parse_fault(fault: object) -> Fault:
    if isinstance(fault, Fault):
        return fault
    if not isinstance(fault, str):
        raise ConfigError(f'{fault!r:.80} is no fault. Write a Fault, or text such as "charge:lost-reply:1".')
    step, kind, phase, times = _split(fault)
    return Fault(step, kind, phase=phase, times=times)  # type: ignore[arg-type]


def _split(text: str) -> tuple[str, str, str, int | str | None]:
    parts = text.split(":")
    kind, phase = "error", "do"
    times: int | str | None = None
    if len(parts) > 1 and fold(parts[-1]) in KINDS and not (len(parts) == 2 and fold(parts[0]) == "undo"):
        kind = fold(parts.pop())
    elif len(parts) > 2 and fold(parts[-2]) in KINDS and not (len(parts) == 3 and fold(parts[0]) == "undo"):
        count = parts.pop().strip()
        kind, times = fold(parts.pop()), int(count) if count.isdecimal() else count
    if len(parts) > 1 and fold(parts[0]) == "undo":
        phase = fold(parts.pop(0))
    return ":".join(parts).strip(), kind, phase, times


def explain_unmatched(fault: Fault, names: Iterable[str]) -> str:
    """What to tell a user whose fault matches none of the steps `names`."""
    names = list(names)
    step, _, kind = fault.step.rpartition(":")
    hint = did_you_mean(fault.step, names)
    if step in names:
        hint = f" {kind!r} is no kind of fault.{did_you_mean(kind, KINDS)} The kinds are {', '.join(KINDS)}."
    elif not hint and names:
        hint = f" The steps are {', '.join(map(repr, names[:10]))}{', …' if len(names) > 10 else '.'}"
    return f"the fault {str(fault)!r} matches no step.{hint}"


# An attempt; the call that a `late` fault held back; or a look at the world, such as a step's `before`.
Occasion: TypeAlias = Literal["attempt", "late", "look"]


class Witness(Protocol):
    """Holds a run up around each call, to see the state or to let another run take its turn. A look has no `after`."""

    async def before(self, step: StepState, phase: Phase, occasion: Occasion) -> None: ...

    async def after(self, step: StepState, phase: Phase, occasion: Occasion) -> None: ...


class FaultPlan:
    """One run's faults, and what became of them. It is also how the checker takes part in a run."""

    witness: Witness | None = None
    # Is shown each `ctx` before a callable gets it.
    on_ctx: Callable[[StepContext], None] | None = None
    # An undo that a fault has failed is tried again at once, where an operator would have called `rollback()`.
    resumes_undos = False

    def __init__(self, faults: tuple[Fault, ...], seed: int | None) -> None:
        self.faults = faults
        # The faults that may strike a name, with their places, so that a long list slows no attempt down.
        self._by_name: dict[str, list[tuple[int, Fault]]] = {}
        for number, fault in enumerate(faults):
            self._by_name.setdefault("*" if "*" in fault.step else fault.step, []).append((number, fault))
        # The names of the sagas that its actions and handlers ran.
        self.inner_sagas: dict[str, None] = {}
        is_random = seed is None and any(fault.rate < 1 for fault in faults)
        self.seed = int.from_bytes(os.urandom(4)) if is_random else seed
        # By identity, since hashing a fault costs more than striking with it.
        self._fired: dict[int, Fault] = {}
        # The fault points reached, by (the step's start order, phase), in order.
        self.points: dict[tuple[int, Phase], dict[str, None]] = {}

    @property
    def fired(self) -> Collection[Fault]:
        return self._fired.values()

    @property
    def unfired(self) -> list[Fault]:
        return [fault for fault in self.faults if not self.has_fired(fault)]

    def fire(self, fault: Fault) -> None:
        self._fired[id(fault)] = fault

    def has_fired(self, fault: Fault) -> bool:
        return id(fault) in self._fired or fault in self.fired

    def choose(self, step: StepState, phase: Phase, attempt: int) -> Fault | None:
        """The first fault that strikes this attempt. A sleep or an event wait is struck only by name."""
        name = step.name
        aimed = self._by_name.get(name, ())
        for number, fault in enumerate(self.faults) if "*" in self._by_name else aimed:
            if (
                fault.phase == phase
                and (fault.step == name or ((step.kind == "do" or phase == "undo") and fault.matches(name)))
                and (fault.occurrence is None or fault.occurrence == step.occurrence)
                and (fault.times is None or attempt <= fault.times)
                and (fault.rate >= 1 or self._draw(number, name, step.occurrence, attempt) < fault.rate)
            ):
                return fault
        return None

    def _draw(self, *place: object) -> float:
        # A draw that depends on its place alone is the same however parallel steps interleave.
        import hashlib

        digest = hashlib.blake2b(ascii((self.seed, *place)).encode(), digest_size=6).digest()
        return int.from_bytes(digest) / (1 << 48)
