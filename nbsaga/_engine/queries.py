"""Variables that only a query's text names, and that pandas or DuckDB looks up in its caller's frame."""

import sys
from types import FrameType

from nbsaga._engine.copies import FrozenGlobals
from nbsaga._engine.errors import ConfigError
from nbsaga._engine.reach import UNBOUND, Reach, Variable
from nbsaga._engine.rebound import is_equal


def refuse_a_query_of_a_namesake(step_name: str, reach: Reach, caller: FrameType) -> None:
    for function, facts in reach.functions.items():
        for name in facts.out_of_sight:
            value = function.__globals__.get(name, UNBOUND)
            if value is not UNBOUND and not is_equal(value, caller.f_locals.get(name, value)):
                raise ConfigError(
                    f"step {step_name!r} names {name!r} only in a query's text, so it would get the global of that "
                    f"name, and not the workflow's or the cell's own. Write: lambda {name}={name}: ..."
                )


def frames_to_watch(frozen: object, reach: Reach) -> list[Variable]:
    """The global frames that a handler's SQL names, if it uses DuckDB, and if its copy could not keep them."""
    if "duckdb" not in sys.modules or not any(facts.tables for facts in reach.functions.values()):
        return []
    met: dict[int, object] = {}
    Reach(list(reach.functions), reach.modules, reach.classes, met=met)
    used = [*met.values(), *(each.value for each in reach.variables.values())]
    if not any(each is sys.modules["duckdb"] or "duckdb" in type(each).__module__ for each in used):
        return []
    found = []
    for function, facts in Reach(frozen, reach.modules, reach.classes).functions.items():
        real = namespace = function.__globals__
        if type(namespace) is FrozenGlobals:
            real = namespace.real
        for name in facts.tables:
            is_kept = real is not namespace and dict.__contains__(namespace, name)
            if hasattr(type(real.get(name)), "shape") and not is_kept:
                found.append(Variable(name, real, real[name], facts))
    return found
