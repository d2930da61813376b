"""The world that a run acts on: building it, looking at it, and cleaning it up."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from types import AsyncGeneratorType, GeneratorType
from typing import Any, TypeAlias

from nbsaga._checker.states import snapshot
from nbsaga._engine import has_a_transaction_open, members_of

Setup: TypeAlias = Callable[[], Any]
Observe: TypeAlias = Callable[[Any], Any]

_ENDED: Any = object()


@asynccontextmanager
async def fresh_world(setup: Setup) -> AsyncIterator[Any]:
    """What `setup` returns or yields. Its cleanup is never shown an error, so it runs whole also after one."""
    async with AsyncExitStack() as cleanup:
        world = made = await resolved(setup())
        if isinstance(made, GeneratorType | AsyncGeneratorType):
            if (world := await _advance(made)) is _ENDED:
                raise RuntimeError("setup ended without a yield. Write: yield params, then clean up.")
            cleanup.push_async_callback(_finish, made)
        elif isinstance(made, AbstractAsyncContextManager) and not isinstance(made, Mapping):
            world = await made.__aenter__()
            cleanup.push_async_callback(made.__aexit__, None, None, None)
        elif isinstance(made, AbstractContextManager) and not isinstance(made, Mapping):
            world = made.__enter__()
            cleanup.callback(made.__exit__, None, None, None)
        if not isinstance(world, Mapping | None):
            raise TypeError(
                f"setup gave a {type(world).__name__}, but it gives the run's params, or None. "
                'Write: return {"name": value}'
            )
        yield world


async def _advance(generator: Any) -> Any:
    return next(generator, _ENDED) if isinstance(generator, GeneratorType) else await anext(generator, _ENDED)


async def _finish(generator: Any) -> None:
    if await _advance(generator) is not _ENDED:
        await resolved((getattr(generator, "aclose", None) or generator.close)())
        raise RuntimeError("setup yields more than once. Write one yield, with the cleanup after it.")


def idle_connections(world: Mapping[str, Any] | None) -> list[Any]:
    """The connections among the params and their attributes, unless `setup` has left a transaction open."""
    params = [*(world or {}).values()]
    attributes = [member for param in params for member in members_of(param).values()]
    connections = [each for each in params + attributes if hasattr(type(each), "rollback")]
    return [] if any(map(has_a_transaction_open, connections)) else connections


async def drop_uncommitted(connections: list[Any]) -> bool:
    """As closing them would. False if none had a transaction open."""
    busy = [*filter(has_a_transaction_open, connections)]
    for connection in busy:
        await resolved(connection.rollback())
    return bool(busy)


async def observe_state(observe: Observe, world: Any) -> Any:
    """A snapshot of what `observe` sees in the world."""
    return snapshot(await resolved(observe(world)))


async def resolved(result: Any) -> Any:
    return await result if hasattr(result, "__await__") else result
