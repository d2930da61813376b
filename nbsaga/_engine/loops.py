"""Find the loops of a code object, and which variables each assigns around a given instruction.

The source may be missing or stale, so this reads bytecode. Offsets alone will not do: from Python 3.12 an
`except` block lies after the rest of its function, and jumps back without being a loop.
"""

import dis
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from types import CodeType
from typing import NamedTuple

COMPREHENSIONS = frozenset({"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"})

_JUMPS = frozenset(dis.hasjrel)
_FOR_HEADS = ("FOR_ITER", "GET_ANEXT")
_STORES = ("STORE_DEREF", "STORE_GLOBAL")
_NO_FALL_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_")


class _Loop(NamedTuple):
    head: int
    body: set[int]
    stores: dict[int, list[str]]


def _reach(starts: Iterable[int], edges: Mapping[int, list[int]], avoid: Container[int] = ()) -> set[int]:
    found: set[int] = set()
    todo = list(starts)
    while todo:
        at = todo.pop()
        if at not in found and at not in avoid:
            found.add(at)
            todo += edges[at]
    return found


class Loops:
    """The loops of one code object. Only captured and global variables count, as no closure sees others."""

    def __init__(self, code: CodeType) -> None:
        # The instructions are not kept: they hold the nested code objects, which must be free to die.
        flow = _Flow(code)
        self._offsets = list(flow.ops)
        self._edges = flow.edges
        self._originals = flow.originals
        self._loops: list[_Loop] = []
        stores, private = _stores(list(flow.ops.values()))
        bodies = flow.loop_bodies() if stores else {}
        for head, body in sorted(bodies.items(), key=lambda loop: len(loop[1])):
            self._loops.append(_Loop(head, body, {at: stores[at] for at in body & stores.keys()}))
            for at in private & body:
                stores.pop(at, None)
        self.assigned = {name for loop in self._loops for names in loop.stores.values() for name in names}
        self._around: dict[int, dict[str, bool]] = {}

    def around(self, offset: int) -> dict[str, bool]:
        """Map each variable that a loop around `offset` assigns to whether it does so later in the same turn.

        The innermost loop that assigns a variable decides, so that two inner loops can use one name.
        """
        found = self._around.get(offset)
        if found is None:
            at = self._offsets[bisect_right(self._offsets, offset) - 1]  # f_lasti may be in an inline cache
            at = self._originals.get(at, at)
            found = {}
            heads = set()
            for loop in self._loops[::-1]:
                if at not in loop.body:
                    continue
                heads.add(loop.head)
                later = _reach(self._edges[at], self._edges, heads)
                for store in sorted(loop.stores, key=later.__contains__):
                    found.update(dict.fromkeys(loop.stores[store], store in later))
            self._around[offset] = found
        return found


def instructions(code: CodeType) -> list[dis.Instruction]:
    """The instructions, without the prefixes that only widen an argument."""
    return [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]


def has_instruction(code: CodeType, opname: str) -> bool:
    """Whether the code has such an instruction: far quicker than listing them."""
    return dis.opmap[opname] in code.co_code[::2]


def outer_stores(code: CodeType) -> list[str]:
    """The variables of enclosing functions that this code assigns."""
    if not code.co_freevars or not has_instruction(code, "STORE_DEREF"):
        return []
    stores, private = _stores(instructions(code))
    return [name for at in stores.keys() - private for name in stores[at] if name in code.co_freevars]


def _stores(ops: list[dis.Instruction]) -> tuple[dict[int, list[str]], set[int]]:
    """The names assigned at each offset, and the offsets that assign an inlined comprehension's own."""
    stores: dict[int, list[str]] = {}
    private: set[int] = set()
    shadowed: set[str] = set()
    for before, op, after in zip(ops, ops[1:], ops[2:], strict=False):
        if op.opname == "MAKE_CELL" and before.opname == "LOAD_FAST_AND_CLEAR":
            shadowed.add(op.argval)
        elif op.opname in _STORES:
            if after.opname.startswith("DELETE_") and after.positions == op.positions:
                continue  # the clean-up that ends `except ... as name`
            stores[op.offset] = [op.argval]
            if op.argval in shadowed:
                shadowed.remove(op.argval)
                private.add(op.offset)
        elif isinstance(op.argval, CodeType) and op.argval.co_name in COMPREHENSIONS:
            stores[op.offset] = outer_stores(op.argval)  # by `:=`
    return stores, private


class _Flow:
    """The control-flow graph, with an instruction's offset as its node."""

    def __init__(self, code: CodeType) -> None:
        self.ops = {op.offset: op for op in instructions(code)}
        offsets = list(self.ops)
        self.plain: dict[int, list[int]] = {at: [] for at in offsets}
        for at, following in zip(offsets, [*offsets[1:], None], strict=True):
            op = self.ops[at]
            if following is not None and ("_IF_" in op.opname or not op.opname.startswith(_NO_FALL_THROUGH)):
                self.plain[at].append(following)
            if op.opcode in _JUMPS and op.opname != "END_ASYNC_FOR":
                self.plain[at].append(offsets[bisect_left(offsets, op.argval)])
        self.catcher: dict[int, int] = {
            at: offsets[bisect_left(offsets, entry.target)]
            for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
            for at in range(entry.start, entry.end, 2)
        }
        self.originals: dict[int, int] = {}
        jumps = self._backward_jumps()
        continued = {target for _, target in jumps if self.ops[target].opname == "NOP"}
        for source, target in jumps:
            # Up to Python 3.13, `continue` goes back to the no-op of `while True`, and the body's end past it.
            if target - 2 in continued and self._line(source) == self._line(target - 2):
                self.plain[source][-1] = target - 2
            else:
                self._merge_copied_test(source, target)
        self.edges = {
            at: [*targets, self.catcher[at]] if at in self.catcher else targets
            for at, targets in self.plain.items()
        }

    def _backward_jumps(self) -> list[tuple[int, int]]:
        return [
            (source, target)
            for source, targets in self.plain.items()
            for target in targets
            if target <= source and self.ops[target].opname not in ("SEND", "END_SEND")  # those are awaits
        ]

    def _merge_copied_test(self, source: int, target: int) -> None:
        """Up to Python 3.13 a `while` test is compiled twice, above and below the body. Keep the first."""
        copies = {}
        for original, copy in zip(self._work_before(target), self._work_before(source), strict=False):
            same = copy.positions == original.positions and copy.opname == original.opname
            if not same or copy.offset < target or not self._line(copy.offset):
                break
            copies[copy.offset] = original.offset
        if copies:
            self.plain[min(copies)] = [min(copies.values())]
            self.originals.update(copies)

    def _work_before(self, offset: int) -> Iterator[dis.Instruction]:
        """The instructions before `offset`, backwards, without those that only steer."""
        for at in range(offset - 2, 0, -2):
            op = self.ops.get(at)
            if (
                op is not None
                and op.opcode not in _JUMPS
                and op.opname not in ("NOP", "NOT_TAKEN", "POP_TOP")
            ):
                yield op

    def loop_bodies(self) -> dict[int, set[int]]:
        """The instructions of each loop, by its head."""
        entry = [min(self.ops)]
        live = _reach(entry, self.edges)
        sources: dict[int, list[int]] = defaultdict(list)
        for at in live:
            for target in self.edges[at]:
                sources[target].append(at)
        heads = {target for _, target in self._backward_jumps()}
        heads.update(at for at, op in self.ops.items() if op.opname in _FOR_HEADS)
        cycles = {}
        for head in heads & live:
            dominated = live - _reach(entry, self.edges, {head})
            cycle = _reach(dominated.intersection(sources[head]), sources, {head})
            if cycle or self.ops[head].opname in _FOR_HEADS:
                cycles[head] = cycle | {head}, dominated
        return {
            head: cycle | self._last_turn(head, cycle, dominated, set(cycles))
            for head, (cycle, dominated) in cycles.items()
        }

    def _last_turn(self, head: int, cycle: set[int], dominated: set[int], heads: set[int]) -> set[int]:
        """The parts of a loop's body that end in `break`, `return` or `raise`, and so are on no cycle."""
        lines = [line for at in cycle if (line := self._line(at))]
        first, last = min(lines, default=0), max(lines, default=0)
        if self.ops[head].opname == "FOR_ITER":
            exits = self.plain[head][1:]
        elif self.ops[head].opname == "GET_ANEXT":
            exits = [self.catcher[head]]
        else:
            test = [at for at in cycle if self._line(at) == first]
            exits = [target for at in test for target in self.plain[at] if target not in cycle]
            if not exits and (exits := self._first_break(first, cycle, dominated, heads)):
                last = max(last, self._line(exits[0]))
        onward = {self._line(at) for at in _reach(exits, self.plain, cycle)}
        if below := [line for line in onward if line > last]:
            last = min(below) - 1
        elif exits and not any(line > first for line in onward):
            last = max(map(self._line, dominated))  # nothing follows the loop
        else:
            # Nothing marks this `while True`'s end, but what follows its last turn runs only once.
            last = max(place.end_lineno or 0 for at in cycle if (place := self.ops[at].positions))
        return {at for at in dominated - _reach(exits, self.edges, cycle) if first <= self._line(at) <= last}

    def _first_break(
        self, first_line: int, cycle: set[int], dominated: set[int], heads: set[int]
    ) -> list[int]:
        """The first `break` of a `while True`. It shows only as a no-op or a jump as wide as that word."""
        places = {at: place for at in dominated if (place := self.ops[at].positions) and place.col_offset}
        indent = min(
            (places[at][2] or 0 for at in cycle & places.keys() if self._line(at) > first_line), default=0
        )
        outside = {at for at, place in places.items() if (place.col_offset or 0) < indent}
        leaving = [target for at in cycle for target in self.edges[at] if target in dominated]
        breaks = [
            at
            for at in _reach(leaving, self.plain, cycle | outside | heads) & places.keys()
            if self.ops[at].opname.startswith(("NOP", "JUMP_"))
            and (places[at].end_col_offset or 0) - (places[at].col_offset or 0) == len("break")
        ]
        return sorted(breaks, key=self._line)[:1]

    def _line(self, at: int) -> int:
        place = self.ops[at].positions
        return (place and place.lineno) or 0
