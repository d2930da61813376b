"""The package's surface and its layers."""

import ast
import graphlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import nbsaga

PACKAGE = Path(nbsaga.__file__).parent
LAYERS = [
    "_engine",
    "undo",
    "_views",
    "_blocking",
    "_frames",
    "_params",
    "_run",
    "_saved",
    "_history",
    "_subscribers",
    "otel",
    "_launching",
    "_opening",
    "_saga",
    "_step_names",
    "durable",
    "_checker",
    "_notebook",
]


def test_the_public_names():
    assert " ".join(sorted(nbsaga.__all__)) == (
        "ConfigError Fault Finding History InjectedError JournalEvent NonRetryableError Panel RecordedError Report "
        "RetryConfig RollbackContext Run Saga Step StepConfig StepContext StepTimeoutError TerminatedError "
        "UnknownOutcomeError begin check check_async fault_point history load_ipython_extension now run_of saga "
        "sample sleep subscribe undo unload_ipython_extension"
    )


@pytest.mark.parametrize("name", nbsaga.__all__)
def test_every_public_name_and_member_has_a_docstring(name):
    thing = getattr(nbsaga, name)
    assert thing.__doc__
    for member, value in vars(thing).items() if inspect.isclass(thing) else ():
        if not member.startswith("_") and (inspect.isfunction(value) or isinstance(value, property)):
            assert value.__doc__, member


def test_importing_and_running_load_nothing_outside_the_standard_library():
    code = """
import sys
before = set(sys.modules)
import nbsaga

@nbsaga.saga
async def workflow(step):
    await step.do("a", lambda: 1, rollback=lambda: 1)

assert workflow.run(faults="a").owed == []
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["nbsaga"]


def imports(node, in_types=False):
    """The modules that a node imports when it runs, at any time, and with `in_types` those for its types."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            whole = (f"{child.module}.{alias.name}" for alias in child.names)
            yield from (name if name in MODULES else child.module for name in whole)
        elif in_types or not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imports(child, in_types)


MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
IMPORTS = {name: set(imports(ast.parse(path.read_text()))) for name, path in MODULES.items()}


def test_the_engine_needs_only_the_standard_library():
    for name, imported in IMPORTS.items():
        if name.startswith("nbsaga._engine"):
            outside = {each.partition(".")[0] for each in imported if not each.startswith("nbsaga._engine")}
            assert outside <= sys.stdlib_module_names, name


def test_imports_run_down_only():
    for name, imported in IMPORTS.items():
        for other in imported:
            if name.startswith("nbsaga.") and other.startswith("nbsaga."):
                assert LAYERS.index(other.split(".")[1]) <= LAYERS.index(name.split(".")[1]), (name, other)


def test_there_is_no_import_cycle_even_in_types():
    graph = {name: set(imports(ast.parse(path.read_text()), True)) for name, path in MODULES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(MODULES)


def test_other_layers_import_the_engine_through_its_face():
    for name, path in MODULES.items():
        if not name.startswith("nbsaga._engine"):
            inside = [each for each in imports(ast.parse(path.read_text()), True) if "._engine." in each]
            assert inside == [], name


@pytest.mark.parametrize(
    "trick",
    ["getrefcount", "get_referrers", "get_objects", "gc.disable", "ctypes", "marshal", "__code__.replace"],
)
def test_no_trick_is_played_on_the_interpreter(trick):
    assert [name for name, path in MODULES.items() if trick in path.read_text()] == []


def test_the_functions_that_the_architecture_page_names_exist():
    page = (Path(nbsaga.__file__).parent.parent / "docs" / "architecture.md").read_text()
    engine = {name.rpartition(".")[2] for name in MODULES if name.startswith("nbsaga._engine.")}
    named = [name for name in re.findall(r"`(\w+\.[\w.]+)(?<!\.py)`", page) if name.split(".")[0] in engine]
    assert len(named) > 20
    for name in named:
        assert pkgutil.resolve_name(f"nbsaga._engine.{name}")
