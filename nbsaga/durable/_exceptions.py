"""Exceptions as JSON, and back. Rebuilding one imports nothing, and calls no constructor of the user's."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from nbsaga._engine import RecordedError, message_of
from nbsaga.durable._values import Unstorable, decode, encode

_LONGEST_CHAIN = 20


def encode_error(error: BaseException, above: tuple[int, ...] = ()) -> dict[str, Any]:
    """Never fails: what cannot be stored of an error is left out."""
    kind = type(error)
    above = (*above, id(error))
    data: dict[str, Any] = {
        "module": kind.__module__,
        "class": kind.__qualname__,
        "message": message_of(error),
    }
    if isinstance(error, BaseExceptionGroup):
        data["args"] = [encode(str(error.message))]
        data["members"] = [encode_error(member, above) for member in error.exceptions]
    else:
        data["args"] = [_storable_or_text(arg) for arg in error.args]
    slots = {name: getattr(error, name, None) for name in _slots(kind)}
    attributes = {name: value for name, value in slots.items() if value is not None} | vars(error)
    data["attributes"] = {}
    for name, value in attributes.items():
        with suppress(Unstorable):
            data["attributes"][name] = encode(value)
    link, earlier = ("context", error.__context__) if error.__cause__ is None else ("cause", error.__cause__)
    if earlier is not None and id(earlier) not in above and len(above) < _LONGEST_CHAIN:
        data[link] = encode_error(earlier, above)
    return data


def decode_error(data: dict[str, Any]) -> BaseException:
    args = decode(data["args"])
    if "members" in data:
        args.append([decode_error(member) for member in data["members"]])
    error = _as_its_class(data, args)
    if error is None and "members" in data:
        error = BaseExceptionGroup(*args)
    if error is None:
        name = data["class"].rpartition(".")[2]
        error = RecordedError(f"{name}: {data['message']}" if data["message"] else name)
    slots = _slots(type(error))
    for name, stored in data["attributes"].items():
        if name in slots:
            slots[name].__set__(error, decode(stored))
        else:
            vars(error)[name] = decode(stored)
    for link in ("cause", "context"):
        if link in data:
            vars(BaseException)[f"__{link}__"].__set__(error, decode_error(data[link]))  # suits frozen errors
    return error


def _storable_or_text(value: Any) -> Any:
    with suppress(Unstorable):
        return encode(value)
    try:
        return encode(str.__str__(str(value)))
    except Exception:
        return f"<{type(value).__name__}>"


def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    """Such as `errno`, which is in no `__dict__`."""
    return {
        name: slot
        for base in kind.__mro__
        if base is not BaseExceptionGroup
        for name, slot in vars(base).items()
        if type(slot) is MemberDescriptorType and not name.startswith("__")
    }


def _as_its_class(data: dict[str, Any], args: list[Any]) -> BaseException | None:
    kind = _imported_class(data["module"], data["class"])
    if kind is None:
        return None
    builtin: Any = kind
    while builtin.__module__ != "builtins":
        builtin = builtin.__base__
    try:
        error: BaseException = builtin.__new__(kind, *(args if "members" in data else ()))
    except TypeError:  # an extension's class, which only its own code can make
        return None
    vars(BaseException)["args"].__set__(error, args)
    return error


def _imported_class(module: str, name: str) -> type[BaseException] | None:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)  # a module's `__getattr__` could import
    if isinstance(found, type) and issubclass(found, BaseException):
        return found
    # A class made in a function has no path from its module.
    matches = [k for k in _subclasses(BaseException) if (k.__module__, k.__qualname__) == (module, name)]
    return matches[-1] if matches else None


def _subclasses(base: type[BaseException]) -> Iterator[type[BaseException]]:
    for kind in type.__subclasses__(base):
        yield kind
        yield from _subclasses(kind)
