"""A scope's walk in a replay. It begins and ends where the record says, whenever the block has raised."""

from collections.abc import Callable, Iterable, Sequence

from nbsaga._engine import Execution, Scope, StepState, end_or_halt, fail_scope, is_overtaken
from nbsaga.durable._format import Entry

SCOPE_ENDS = frozenset({"scope_undone", "scope_stuck"})


def place_of_scope(scope: Scope) -> tuple[int, int]:
    """The start order of one of its steps, or 0, and its depth. Parallel scopes may have one name."""
    orders = (step.order for each in scope.family() for step in each.steps if step.order)
    return next(orders, 0), len(scope.ancestors)


class ReplayedScopes:
    def __init__(
        self, run: Execution, entries: Sequence[Entry], is_recorded: Callable[[StepState], bool]
    ) -> None:
        self._run, self._is_recorded = run, is_recorded
        self._places_of_failures = {payload[1:] for event, payload in entries if event.name == "scope_failed"}
        # Those whose block has raised, and whose failure the record has yet to come to.
        self.raised: dict[Scope, BaseException] = {}

    def is_yet_to_fail(self, scope: Scope) -> bool:
        if not self._places_of_failures or is_overtaken(self._run, scope):
            return False
        places = ((step.order, len(scope.ancestors)) for step in scope.all_steps() if step.order)
        return not self._places_of_failures.isdisjoint(places)

    async def follow(self, scope: Scope, has_verdict: Callable[[], bool]) -> bool:
        """Wait for as much of its walk as the record holds. False if some of it is left to do."""
        run = self._run

        def needs_no_walk() -> bool:
            return scope not in run.walking and (is_overtaken(run, scope) or has_verdict())

        await run.until(lambda: needs_no_walk() or run.abandoned or not run.journal.is_replaying, key=scope)
        self.raised.pop(scope, None)
        return needs_no_walk() or run.journal.is_replaying

    def fail(self, name: str, order: int, depth: int) -> bool:
        """False if no such scope has raised yet."""
        scope = self._find(self.raised, name, order, depth)
        if scope is None:
            return False
        fail_scope(self._run, scope, self.raised.pop(scope))
        for each in scope.family():
            self._run.wake(each)
            for step in each.steps:
                if not step.order:  # it had come too late to start
                    step.future.cancel()
                    self._run.wake(step)
        return True

    def end(self, name: str, order: int, depth: int) -> None:
        if (scope := self._find(self._run.walking, name, order, depth)) is not None:
            end_or_halt(self._run, scope)

    def _find(self, among: Iterable[Scope], name: str, order: int, depth: int) -> Scope | None:
        if order:
            innermost = self._run.steps[order - 1].scope
            found = (*innermost.ancestors, innermost)[depth : depth + 1]
            return next((scope for scope in found if scope in among), None)
        alike = (scope for scope in among if (scope.name, len(scope.ancestors)) == (name, depth))
        return next((scope for scope in alike if not any(map(self._is_recorded, scope.all_steps()))), None)
