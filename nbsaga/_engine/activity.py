"""Whether a run's tasks are doing real work, or only wait for the engine."""

from asyncio import Task
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, cast

from nbsaga._engine.asyncio_internals import AnyFuture, is_task, leaves_under, waiter_of


class Activity:
    """Looks at a task again only after it has moved, so that a survey does not cost more in a wide run."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._in_action: dict[AnyFuture, bool] = {}
        self._moved: dict[AnyFuture, None] = {}
        self._working: set[AnyFuture] = set()
        self._locked_out: set[AnyFuture] = set()

    def watch(self, work: AnyFuture, in_action: bool) -> None:
        """Count a task as the run's. Any other future is real work until it is done."""
        if work not in self._in_action:
            self._in_action[work] = in_action
            work.add_done_callback(self._forget)
            self._look_again(work)

    def survey(self, lock_holder_may_sleep: bool = False) -> Literal["moving", "working", "idle"]:
        """Call this on each turn of the loop for as long as it says "moving"."""
        while self._moved:
            work, _ = self._moved.popitem()
            if not self._classify(work):
                self._moved[work] = None
                return "moving"
        if self._working or (self._locked_out and not lock_holder_may_sleep):
            return "working"
        return "idle"

    @property
    def waits_for_a_lock(self) -> bool:
        return bool(self._locked_out)

    def _classify(self, work: AnyFuture) -> bool:
        if work.done():
            return True
        if not is_task(work):
            self._working.add(work)
            return True
        task = cast(Task[Any], work)
        waiter = waiter_of(task)
        if waiter is None:
            return False
        in_action = self._in_action[task]
        wait, leaves = leaves_under(task, waiter)
        for leaf in filter(is_task, leaves):
            self.watch(leaf, in_action)
        waiter.add_done_callback(partial(self._look_again, task))
        if outside := [leaf for leaf in leaves if leaf is not waiter and not is_task(leaf)]:
            self._look_again_after(task, outside)
        # Between steps, branches use events and queues on each other; in an action, clients use them for I/O.
        if wait == "outside" or (in_action and wait == "signal"):
            self._working.add(task)
        elif in_action and wait == "lock":
            self._locked_out.add(task)
        return True

    def _look_again_after(self, task: AnyFuture, futures: list[AnyFuture], _trigger: object = None) -> None:
        while futures and futures[-1].done():
            futures.pop()
        if futures:
            futures[-1].add_done_callback(partial(self._look_again_after, task, futures))
        else:
            self._look_again(task)

    def _look_again(self, work: AnyFuture, _trigger: object = None) -> None:
        self._working.discard(work)
        self._locked_out.discard(work)
        if not work.done():
            self._moved[work] = None
        self._on_change()

    def _forget(self, work: AnyFuture) -> None:
        del self._in_action[work]
        self._moved.pop(work, None)
        self._look_again(work)
