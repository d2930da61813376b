"""Which run, and which of its attempts, the running code belongs to."""

import asyncio
from contextvars import ContextVar
from typing import Protocol

from nbsaga._engine.clock import Clock
from nbsaga._engine.durations import Duration, nanoseconds


class Scope(Protocol):
    """A run's workflow, or one attempt of an action or a handler."""

    @property
    def clock(self) -> Clock: ...

    @property
    def outer(self) -> "Scope | None":
        """An attempt's run, or the scope in which a run was started."""

    @property
    def ended(self) -> bool: ...

    def reach(self, label: str) -> None: ...


SCOPE: ContextVar[Scope | None] = ContextVar("nbsaga_scope", default=None)


async def sleep(duration: Duration) -> None:
    """Sleep on the current run's clock, so that a fake service takes no real time under `virtual_time`.

    Outside a run this is `asyncio.sleep`. `duration` is seconds, a timedelta, or text such as "2 minutes".
    """
    delay = nanoseconds(duration, "the duration given to nbsaga.sleep")
    scope, loop = SCOPE.get(), asyncio.get_running_loop()
    clock = scope.clock if scope is not None and scope.clock.loop is loop else Clock(loop)
    await clock.sleep(delay, may_hold_a_lock=True)


def fault_point(label: str) -> None:
    """Mark a place in an action or a handler at which a `partial` fault can strike. Otherwise does nothing."""
    scope = SCOPE.get()
    if scope is not None:
        scope.reach(label)
