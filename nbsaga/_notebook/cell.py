"""Compiling the body of a cell into a workflow function, or into top-level code for an open run."""

import __future__

import ast
import dis
import inspect
import io
import linecache
import re
import tokenize
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from nbsaga._notebook.host import cell_id
from nbsaga._notebook.options import Header

_UNNAMED = "cell"
_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_OUTPUT = "__nbsaga_output__"
# Of the cells that are functions.
_filenames: set[str] = set()


class Cell:
    """A body that has been parsed, and whose lines tracebacks can show under their numbers in the cell."""

    def __init__(self, shell: InteractiveShell, body: str, *, is_a_function: bool = True) -> None:
        self._shell = shell
        if not body.strip():
            raise UsageError("%%saga has no body. Write the workflow on the lines below it.")
        if inner := re.match(r"\s*(%%\w+)", body):
            raise UsageError(f"{inner[1]} cannot go inside %%saga. Put it on the line above.")
        result = shell.displayhook.exec_result
        whole = "" if result is None else result.info.raw_cell
        # What tells a cell that is run again from another: its id, where the front end gives one, or its text.
        self.identity = cell_id() or body.strip()
        above = re.match(r"(\s*%%.*\n)+", whole)
        is_the_cell = above is not None and whole[above.end() :].strip() == body.strip()
        lines_above = above[0].count("\n") if above and is_the_cell else 1
        # IPython drops the blank lines at the top.
        lines_above += body[: len(body) - len(body.lstrip())].count("\n")
        source = "\n" * lines_above + shell.input_transformer_manager.transform_cell(body)
        number = shell.execution_count if result is None else result.execution_count
        # A kernel names the file after the raw text, which is how the debugger's breakpoints find it.
        self._filename: str = shell.compile.cache(source, number, whole if is_the_cell else source)
        self.tree: ast.Module = shell.transform_ast(ast.parse(source, self._filename))
        tokens = tokenize.generate_tokens(io.StringIO(source).readline)
        words = [token.string for token in tokens if token.string.strip() and token.type != tokenize.COMMENT]
        self.shows_output = words[-1:] != [";"]
        self._futures = shell.compile.flags & __future__.annotations.compiler_flag
        if is_a_function:
            _filenames.add(self._filename)
            self._refuse_what_a_function_cannot_do()
        else:
            self._code = self._as_top_level_code()

    async def run(self) -> Any:
        """Run it in the notebook's namespace, and give the value of its last expression."""
        namespace = self._shell.user_ns
        coroutine = eval(self._code, self._shell.user_global_ns, namespace)
        if self._code.co_flags & inspect.CO_COROUTINE:
            await coroutine
        return namespace.pop(_OUTPUT, None)

    def assigns(self, name: str) -> bool:
        """Whether the top-level code binds or deletes this variable."""
        ops = {op.opname for op in dis.get_instructions(self._code) if op.argval == name}
        return not ops.isdisjoint({"STORE_NAME", "STORE_GLOBAL", "DELETE_NAME", "DELETE_GLOBAL"})

    def _as_top_level_code(self) -> CodeType:
        module = ast.Module(self._body(lambda value: ast.Assign([ast.Name(_OUTPUT, ast.Store())], value)), [])
        for node in _in_own_scope(ast.fix_missing_locations(module)):
            if isinstance(node, ast.Return):
                self._refuse(node, "of an open run is no function, so it cannot return. Its variables stay")
        flags = self._futures | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code: CodeType = compile(module, self._filename, "exec", flags, dont_inherit=True)
        return code

    def workflow(self, header: Header, defaults: Mapping[str, Any]) -> Any:
        """The body as `async def name(step, *required, **defaults)`, which returns its last expression."""
        name = header.name or _UNNAMED
        module = ast.parse(f"async def workflow({', '.join(['step', *header.required, *defaults])}): pass")
        definition = module.body[0]
        assert isinstance(definition, ast.AsyncFunctionDef)
        # Under any other name, IPython looks for a `def` in the source, and shows the wrong line.
        definition.name = "<module>"
        if self.tree.body:
            definition.body, definition.end_lineno = self._body(ast.Return), self.tree.body[-1].end_lineno
        made: dict[str, Any] = {}
        code = compile(module, self._filename, "exec", self._futures, dont_inherit=True)
        exec(code, self._shell.user_global_ns, made)
        function = made[definition.name]
        function.__name__ = function.__qualname__ = definition.name = name
        function.__defaults__ = tuple(defaults.values())
        # The panel shows a param's value only if it is written in the source.
        definition.args.defaults = [argument.value for argument in header.keywords]
        function.__nbsaga_tree__ = definition
        function.__nbsaga_cell__ = self.identity
        return function

    def _body(self, giving: Callable[[ast.expr], ast.stmt]) -> list[ast.stmt]:
        """The statements, with a last expression made into one that gives its value."""
        body = self.tree.body
        if body and isinstance(last := body[-1], ast.Expr):
            return [*body[:-1], ast.copy_location(giving(last.value), last)]
        return body

    def _refuse_what_a_function_cannot_do(self) -> None:
        for node in _in_own_scope(self.tree):
            if isinstance(node, ast.Yield | ast.YieldFrom):
                self._refuse(node, "cannot yield. Its output is its last expression, or what it returns")
            if isinstance(node, ast.ImportFrom) and (
                node.names[0].name == "*" or node.module == "__future__"
            ):
                self._refuse(node, "is a function, which cannot have this import. Move it to an earlier cell")

    def _refuse(self, node: ast.stmt | ast.expr, problem: str) -> None:
        text = linecache.getline(self._filename, node.lineno)
        raise SyntaxError(
            f"a %%saga cell {problem}", (self._filename, node.lineno, node.col_offset + 1, text)
        )


def explain_local(error: BaseException, code: CodeType) -> str | None:
    """What to say of `df = df.dropna()`, if that is what raised the error in this code of a cell."""
    if not isinstance(error, NameError) or code.co_filename not in _filenames:
        return None
    if not (unbound := re.search(r"(?:local|free) variable '(\w+)'", str(error))):
        return None
    name = unbound[1]
    return (
        f"A %%saga cell is a function, so {name!r}, which it assigns, is its own variable. To start from the "
        f"notebook's, write %%saga name({name}={name}); to change the notebook's, write: global {name}"
    )


def _in_own_scope(node: ast.AST) -> Iterator[ast.AST]:
    found = [node]
    for each in found:
        yield each
        if not isinstance(each, _OWN_SCOPES):
            found.extend(ast.iter_child_nodes(each))
