"""What a piece of code reads, calls and assigns. The source may be missing or stale, so this reads bytecode."""

from __future__ import annotations

import asyncio
import dis
import os
import re
import sys
import weakref
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from inspect import CO_OPTIMIZED, CO_VARARGS, CO_VARKEYWORDS
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, Literal, NamedTuple, TypeAlias

from nbsaga._engine.user_code import is_library_file

# What assigns a variable after a call: the call's own statement, another, or only the next turn of a loop.
Later: TypeAlias = Literal["own", "other", "turn"]
# "private" is the target of a comprehension, which from Python 3.12 is inlined, with a cell of its own.
_Kind: TypeAlias = Literal["value", "for", "private", "none"]

_ENGINE = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(asyncio.__file__) + os.sep)
_WRITES = {f"{verb}_{where}" for verb in ("STORE", "DELETE") for where in ("DEREF", "GLOBAL", "NAME")}
_DEAD_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_")
# What may stand between a value and the store of it: unpacking, `a = b = None`, and the wait of `async for`.
_HANDING_ON: tuple[str, ...] = ("STORE_", "UNPACK_", "COPY", "LOAD_CONST", "NOT_TAKEN")
_HANDING_ON += ("SEND", "YIELD", "RESUME", "JUMP_BACKWARD_NO", "CLEANUP_THROW", "END_SEND")

_SQL = re.compile(r"\s*(select|insert|update|delete|merge|with)\s[^@]*@", re.IGNORECASE)
_FOR_PANDAS = re.compile(r"(?<!\w)@(\w+)")
_FOR_DUCKDB = re.compile(r"\b(?:(?<!delete\s)from|join|using)\s+(\w+)", re.IGNORECASE)

# By id, because hashing a code object walks all its constants. An entry goes when its code does.
KNOWN: dict[int, Facts] = {}


def facts_of(code: CodeType) -> Facts:
    return KNOWN.get(id(code)) or Facts(code)


class Facts:
    """What is known of one code object. It holds no code, so that a cell that is run again frees the old."""

    def __init__(self, code: CodeType) -> None:
        ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
        self.name, self.free = code.co_name, code.co_freevars
        self.is_engine = code.co_filename.startswith(_ENGINE)
        self.is_library = self.is_engine or is_library_file(code.co_filename)
        self.children = [facts_of(const) for const in code.co_consts if isinstance(const, CodeType)]
        # These two are filled in when the code around it is seen: that code, and whose each free variable is.
        self.parent: Facts | None = None
        self.owners: dict[str, Facts] = {}
        self.is_located = self.is_library
        self.flow = flow = Flow(code, ops)
        self.calls = {name for name, _, is_called in _loads(ops) if is_called}
        # The offsets at which it uses a variable, or makes a lambda or a comprehension.
        self.uses: dict[str | Facts, list[int]] = {
            facts_of(op.argval): [op.offset] for op in ops if isinstance(op.argval, CodeType)
        }
        for name, offset, _ in _loads(ops):
            self.uses.setdefault(name, []).append(offset)

        # The names in its pandas queries, and those of them that are locals of the code around it, which it cannot see.
        self.queried = _named_in_texts(code, _FOR_PANDAS) if _has_pandas_look_up(code) else set()
        self.out_of_sight: set[str] = set()
        # From here on, the code that is nested in it counts too. `reads` and `assigns` are of globals.
        self.reads = _names(ops, "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS") | self.queried
        self.loads = self.reads | _names(ops, "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
        self.attributes = _names(ops, "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
        self.tables = _named_in_texts(code, _FOR_DUCKDB)
        self.assigns = _names(ops, "STORE_GLOBAL", "DELETE_GLOBAL")
        if self.name == "<module>":
            self.assigns |= _names(ops, "STORE_NAME", "DELETE_NAME")
        self.nonlocals = {name for name in self.free if flow.writes_to(name)}
        # Of these, the ones that it does more than clear, and those that it does more than update, as `+=` does.
        self.fills = set(filter(flow.gives_a_value_to, self.assigns | self.nonlocals))
        self.replaces = self.fills & _names(
            [op for before, op in pairwise(ops) if before.opname != "BINARY_OP" or "=" not in before.argrepr],
            *_WRITES,
        )
        # And those that it may read and leave as they are, as it does a connection that it opens on first use.
        self.reuses = {name for name in self.fills if flow.may_reuse(name, self.uses.get(name, ()))}
        # The variables on which it branches.
        self.tests = _names(
            [
                op
                for op, after in pairwise(ops)
                if "_IF_" in after.opname or after.opname in ("TO_BOOL", "COPY")
            ],
            "LOAD_GLOBAL",
            "LOAD_DEREF",
        )
        # The variables that may get another value once they have one.
        self.changing = {
            name for name, writes in flow.writes.items() if writes[1:] or not flow.gives_once(name)
        }
        # The interpreter writes to a function's globals, and reads them in a class's body, as a plain dict.
        self.needs_real_globals = bool(
            self.assigns
            or self.reads & {"globals", "eval", "exec"}
            or _names(ops, "LOAD_NAME") - {"__name__"}
        )
        for child in self.children:
            child.parent = self
            self.reads |= child.reads
            self.loads |= child.loads
            self.attributes |= child.attributes
            self.assigns |= child.assigns
            self.fills |= child.fills
            self.replaces |= child.replaces
            self.reuses |= child.reuses
            self.nonlocals |= child.nonlocals.intersection(self.free)
            self.changing |= child.assigns | child.nonlocals | child.changing.intersection(child.free)
            self.tables |= child.tables
            self.needs_real_globals |= child.needs_real_globals
        # The nested functions that assign each of its variables through `nonlocal`, or a global.
        self.assigners: dict[str, list[Facts]] = {}
        for each in self._nested():
            each.out_of_sight |= each.queried.intersection((*code.co_varnames, *code.co_cellvars))
            each.owners |= {name: self for name in each.free if name not in (*self.free, *each.owners)}
            for name in filter(each.flow.writes_to, each.assigns | each.nonlocals):
                if name in each.assigns or each.owners.get(name) is self:
                    self.assigners.setdefault(name, []).append(each)

        key, forget = id(code), KNOWN.pop
        self._code = weakref.ref(code, lambda _: forget(key, None))
        KNOWN[key] = self

    def _nested(self) -> Iterator[Facts]:
        for child in self.children:
            yield child
            yield from child._nested()

    def uses_of(self, inner: Facts) -> list[int]:
        """The offsets at which this code calls or hands on the function that `inner` is, or is written in."""
        while inner.parent is not self:
            if inner.parent is None:
                return []
            inner = inner.parent
        return self.uses.get(inner if inner.name.startswith("<") else inner.name, [])

    def repeats(self, inner: Facts) -> bool:
        """Whether it uses that function in a loop."""
        return any(map(self.flow.is_repeated, self.uses_of(inner)))

    def gives_once(self, name: str) -> bool:
        """Whether its variable only ever gets one value: from itself, or from a helper that it calls once."""
        givers = [each for each in (self, *self.assigners.get(name, ())) if each.flow.gives_a_value_to(name)]
        if len(givers) != 1 or not givers[0].flow.gives_once(name):
            return False
        calls = self.uses_of(givers[0]) if givers[0].name in self.calls else []
        return givers == [self] or (len(calls) == 1 and not self.repeats(givers[0]))


def locate(code: CodeType, namespace: dict[str, Any]) -> None:
    """Code does not know what it is nested in, so look for that by its name, and in the waiting tasks."""
    facts = facts_of(code)
    facts.is_located = True
    if type(outermost := namespace.get(code.co_qualname.partition(".")[0])) is FunctionType:
        facts_of(outermost.__code__)
    if facts.parent is None or len(facts.owners) < len(facts.free):
        for waiting in _waiting_code():
            # A cell that awaits a saga is no part of its workflow. One that starts steps is.
            is_workflow = waiting.co_flags & CO_OPTIMIZED or {"scope", "step"}.intersection(waiting.co_names)
            if waiting.co_filename == code.co_filename and is_workflow:
                facts_of(waiting)


def _waiting_code() -> Iterator[CodeType]:
    with suppress(RuntimeError):  # no loop is running
        for task in asyncio.all_tasks():
            waiting: Any = task.get_coro()
            while code := getattr(waiting, "cr_code", None) or getattr(waiting, "gi_code", None):
                yield code
                waiting = getattr(waiting, "cr_await", None) or getattr(waiting, "gi_yieldfrom", None)


def _names(ops: list[dis.Instruction], *opnames: str) -> set[str]:
    return {op.argval for op in ops if op.opname in opnames}


def _has_pandas_look_up(code: CodeType) -> bool:
    """SQL has parameters such as `@name` too, and `local_dict` brings its own variables."""
    keywords = [word for const in code.co_consts if type(const) is tuple for word in const]
    is_sql = any(type(const) is str and _SQL.match(const) for const in code.co_consts)
    return not ({"query", "eval"}.isdisjoint(code.co_names) or is_sql or "local_dict" in keywords)


def _named_in_texts(code: CodeType, pattern: re.Pattern[str]) -> set[str]:
    names = {name for const in code.co_consts if type(const) is str for name in pattern.findall(const)}
    return names.difference(code.co_varnames, code.co_cellvars, code.co_freevars)


def _loads(ops: list[dis.Instruction]) -> Iterator[tuple[str, int, bool]]:
    """Each use of a variable: its name, the offset, and whether it is called there."""
    for before, op, after in zip([ops[0], *ops], ops, ops[1:], strict=False):
        # A NULL goes on the stack beside what is called: below it until Python 3.12, and then above it.
        is_called = (after if sys.version_info >= (3, 13) else before).opname == "PUSH_NULL"
        if op.opname == "LOAD_GLOBAL":
            yield op.argval, op.offset, is_called or "NULL" in op.argrepr
        elif op.opname in ("LOAD_DEREF", "LOAD_NAME") or "LOAD_FAST" in op.opname:
            names = op.argval if isinstance(op.argval, tuple) else (op.argval,)
            yield from ((name, op.offset, is_called and name is names[-1]) for name in names)


class _Write(NamedTuple):
    offset: int
    kind: _Kind
    # Where in the source the target is, and the last part of the value.
    start: tuple[int, int]
    end: tuple[int, int]


class Flow:
    """Which instruction may follow which, and where captured variables and globals are assigned."""

    def __init__(self, code: CodeType, ops: list[dis.Instruction]) -> None:
        starred = (code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)).bit_count()
        self._parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
        self.writes = _writes(ops)
        self._positions = {op.offset: _position(op) for op in ops} if self.writes else {}
        self._next = _edges(code) if self.writes else {}
        self._returns = {op.offset for op in ops if op.opname in ("RETURN_VALUE", "RETURN_CONST")}
        self.later, self.gives_once = cache(self._later), cache(self._gives_once)

    def writes_to(self, name: str) -> list[_Write]:
        return [write for write in self.writes.get(name, ()) if write.kind != "private"]

    def gives_a_value_to(self, name: str) -> bool:
        return any(write.kind != "none" for write in self.writes_to(name))

    def may_reuse(self, name: str, reads: Iterable[int]) -> bool:
        unassigned = _reach([0], self._next, [each.offset for each in self.writes[name]]).keys()
        return not (unassigned.isdisjoint(reads) or unassigned.isdisjoint(self._returns))

    def assigns_in_a_loop(self, name: str) -> bool:
        return any(self.is_repeated(write.offset) for write in self.writes_to(name))

    def is_repeated(self, offset: int) -> bool:
        return offset in self._next and offset in self._after(offset)

    def _gives_once(self, name: str) -> bool:
        """Whether nothing assigns the variable again once it has a value."""
        given = [write.offset for write in self.writes[name] if write.kind != "none"]
        after = _reach([at for offset in given for at in self._next[offset]], self._next)
        return name not in self._parameters and not any(each.offset in after for each in self.writes[name])

    def _later(self, name: str, offset: int) -> Later | None:
        """What assigns the variable after the call that is being made at this offset."""
        if not (given := [write for write in self.writes.get(name, ()) if write.kind != "none"]):
            return None
        # A frame's offset may lie in the cache that follows an instruction.
        call = max(at for at in self._positions if at <= offset)
        here, after = self._positions[call], self._after(call)
        # In a comprehension, what runs before the call is written after it.
        always = [write for write in given if call not in _reach([0], self._next, avoid=[write.offset])]
        earlier = [write for write in given if write.end < here or write in always]
        last = max(earlier, key=lambda write: write.start, default=None)
        if last and last.kind == "private" and last in always:
            return "turn"
        ahead = [
            each for each in given if each.kind == "value" and each not in earlier and each.offset in after
        ]
        if any(write.start <= here for write in ahead):
            return "own"
        if last and (last.kind == "for" or last.offset in after):
            # A loop gives it its value, so only the rest of this turn counts.
            turn = self._after(call, avoid=self._way_to(last.offset))
            ahead = [
                each for each in ahead if each.offset in turn and last.offset in self._after(each.offset)
            ]
        return "other" if ahead else "turn" if any(write.offset in after for write in given) else None

    def _after(self, offset: int, avoid: Container[int] = ()) -> dict[int, int]:
        return _reach(self._next[offset], self._next, avoid)

    def _way_to(self, goal: int) -> set[int]:
        """One way from the start to an instruction. The head of each loop around it lies on every such way."""
        came_from, way = _reach([0], self._next), set()
        while goal != -1:
            way.add(goal)
            goal = came_from.get(goal, -1)
        return way


def _position(op: dis.Instruction) -> tuple[int, int]:
    return (op.positions.lineno or 0, op.positions.col_offset or 0) if op.positions else (0, 0)


def _writes(ops: list[dis.Instruction]) -> dict[str, list[_Write]]:
    writes: dict[str, list[_Write]] = {}
    private: set[str] = set()
    # The test of a `while` may be compiled twice. Its second copy follows the body, which is not its value.
    ends: dict[tuple[int, int], tuple[int, int]] = {}
    # What a store would store, going by the instructions that lead up to it.
    kind: _Kind = "value"
    for at, (before, op, after) in enumerate(zip([ops[0], *ops], ops, ops[1:], strict=False)):
        if op.opname == "MAKE_CELL" and before.opname == "LOAD_FAST_AND_CLEAR":
            private.add(op.argval)
        elif op.opname in _WRITES:
            own: _Kind = "private" if op.argval in private else "none" if "DELETE" in op.opname else kind
            private.discard(op.argval)
            start = _position(op)
            end = ends.setdefault(start, _end_of_value(ops, at) if own == "value" else start)
            writes.setdefault(op.argval, []).append(_Write(op.offset, own, start, end))
        elif op.opname in ("FOR_ITER", "GET_ANEXT"):
            kind = "for"
        elif op.opname == "LOAD_CONST" and after.opname != "SEND":
            kind = "none" if op.argval is None and not after.is_jump_target else "value"
        elif not op.opname.startswith(_HANDING_ON):
            kind = "value"
    return writes


def _end_of_value(ops: list[dis.Instruction], store: int) -> tuple[int, int]:
    """An assignment's value is computed before the store, and is written to the right of the target."""
    start = end = _position(ops[store])
    for at in range(store - 1, -1, -1):
        position = _position(ops[at])
        # Other targets, such as `a.b` in `a.b, c = ...`, lie to the left, so this goes by the line.
        if ops[at].opname == "PUSH_EXC_INFO" or (
            0 < position[0] < start[0] and not ops[at].opname.startswith(_HANDING_ON)
        ):
            break
        end = max(end, position)
    return end


def _edges(code: CodeType) -> dict[int, list[int]]:
    bytecode = dis.Bytecode(code)
    ops = list(bytecode)
    edges: dict[int, list[int]] = {op.offset: [] for op in ops}
    for op, following in zip(ops, ops[1:], strict=False):
        if "_IF_" in op.opname or not op.opname.startswith(_DEAD_ENDS):
            edges[op.offset].append(following.offset)
    for op in ops:
        if op.opcode in dis.hasjrel and op.opname != "END_ASYNC_FOR":
            edges[op.offset].append(op.argval)
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        for at in edges.keys() & range(entry.start, entry.end, 2):
            edges[at].append(entry.target)
    return edges


def _reach(
    start: Iterable[int], edges: Mapping[int, list[int]], avoid: Container[int] = ()
) -> dict[int, int]:
    """The instructions that can be reached, each with the one that it was first reached from, or -1."""
    came_from = {at: -1 for at in start if at not in avoid}
    todo = list(came_from)
    for source in todo:
        for at in edges[source]:
            if at not in came_from and at not in avoid:
                came_from[at] = source
                todo.append(at)
    return came_from
