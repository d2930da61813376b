"""The world that a run acts on: building it, looking at it, and cleaning it up."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from types import AsyncGeneratorType, GeneratorType
from typing import Any, TypeAlias

from nbsaga._checker.states import snapshot

Setup: TypeAlias = Callable[[], Any]
Observe: TypeAlias = Callable[[Any], Any]

_ENDED: Any = object()


def fresh_world(setup: Setup) -> AbstractAsyncContextManager[Any]:
    """What `setup` returns or yields. The code after its `yield` runs on leaving, also after an error."""
    return _World(setup)


async def observe_state(observe: Observe, world: Any) -> Any:
    """A deep copy of what `observe` sees in the world."""
    return snapshot(await resolved(observe(world)))


async def resolved(result: Any) -> Any:
    return await result if hasattr(result, "__await__") else result


class _World:
    __slots__ = ("_opened", "_setup")

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._opened: Any = None

    async def __aenter__(self) -> Any:
        world = self._setup()
        if type(world) is dict:
            return world
        world = await self._open(await resolved(world))
        if world is _ENDED:
            raise RuntimeError("setup ended without a yield. Write: yield params, then clean up.")
        if world is not None and not isinstance(world, Mapping):
            await self.__aexit__()
            raise TypeError(
                f"setup gave a {type(world).__name__}, but it gives the run's params, or None. "
                'Write: return {"name": value}'
            )
        return world

    async def __aexit__(self, *_: object) -> None:
        opened = self._opened
        if opened is None:
            return
        if isinstance(opened, AbstractAsyncContextManager):
            await opened.__aexit__(None, None, None)
        elif isinstance(opened, AbstractContextManager):
            opened.__exit__(None, None, None)
        elif await self._advance() is not _ENDED:
            await resolved((getattr(opened, "aclose", None) or opened.close)())
            raise RuntimeError("setup yields more than once. Write one yield, with the cleanup after it.")

    async def _open(self, made: Any) -> Any:
        if isinstance(made, GeneratorType | AsyncGeneratorType):
            self._opened = made
            return await self._advance()
        if isinstance(made, AbstractAsyncContextManager) and not isinstance(made, Mapping):
            self._opened = made
            return await made.__aenter__()
        if isinstance(made, AbstractContextManager) and not isinstance(made, Mapping):
            self._opened = made
            return made.__enter__()
        return made

    async def _advance(self) -> Any:
        if isinstance(self._opened, GeneratorType):
            return next(self._opened, _ENDED)
        return await anext(self._opened, _ENDED)
