"""Inputs for a saga's simple params.

A notebook can save its widgets' state, so an input shows only a value that cannot be a secret.
"""

from collections.abc import Mapping
from inspect import Parameter
from typing import Any

import ipywidgets as widgets

from nbsaga._engine import did_you_mean
from nbsaga._notebook.panel.parts import Parts
from nbsaga._notebook.panel.runner import Runner
from nbsaga._saga import Saga
from nbsaga._step_names import StepNames

_SIMPLE: dict[object, type] = {key: kind for kind in (bool, int, float, str) for key in (kind, kind.__name__)}
# An IntText would drop a fraction in silence.
_INPUTS = {bool: widgets.Checkbox, int: widgets.FloatText, float: widgets.FloatText, str: widgets.Text}
_EXAMPLES = {bool: "True or False", int: "a whole number of at most 15 digits", float: "a number"}
_EXACT_IN_A_BROWSER = 2**53


class ParamInputs:
    """`runner.params` holds those that were given or typed. The others come from `setup` or their defaults."""

    def __init__(self, parts: Parts, runner: Runner, source: StepNames) -> None:
        # As "amount=7", with the value only where its input shows it.
        self.typed: dict[str, str] = {}
        self._parts, self._runner, self._source = parts, runner, source
        self._parameters = _named_parameters(runner.saga)
        self._inputs: dict[str, Any] = {}
        # What an input shows, for the inputs that show their value.
        self._shown: dict[str, Any] = {}
        self.box = parts.bar()
        for name, parameter in self._parameters.items():
            value = runner.params.get(name, parameter.default)
            if (kind := _kind_of(parameter, value)) in _INPUTS:
                self._offer(name, kind, value, self._hint(value))

    def draw(self) -> None:
        """What `setup` gives takes the place of a default."""
        runner = self._runner
        world = runner.latest.world if runner.has_setup and runner.latest is not None else None
        for name in self._inputs.keys() & (world or {}).keys() - runner.params.keys():
            value, shown = (world or {})[name], self._shown.get(name)
            if name not in self._shown:
                self._inputs[name].placeholder = "from setup"
            elif type(value) is not type(shown) or value != shown:
                self._offer(name, type(value) if type(value) in _INPUTS else type(shown), value, "from setup")

    def _offer(self, name: str, kind: type, value: Any, hint: str) -> None:
        """An input that holds the value, or else an empty one with the hint."""
        self._shown.pop(name, None)
        if type(value) in (kind, int if kind is float else kind) and self._may_show(value):
            widget, traits, self._shown[name] = _INPUTS[kind], {"value": value, "indent": False}, value
        else:
            widget = widgets.Password if self._source.may_have_secrets else widgets.Text
            traits = {"placeholder": hint}
        field = self._parts.make(widget, "nbp-param", description=name, continuous_update=False, **traits)
        field.observe(lambda change: self._edit(name, kind, change["new"]), "value")
        self._inputs[name] = field
        self.box.children = list(self._inputs.values())

    def _may_show(self, value: object) -> bool:
        source = self._source
        if isinstance(value, bool):
            return True
        if isinstance(value, str):
            return value in source.literals and value.isprintable() and not source.may_have_secrets
        is_exact = isinstance(value, int | float) and abs(value) < _EXACT_IN_A_BROWSER
        is_no_secret = is_exact and (value in source.literals or not source.may_have_secrets)
        return is_no_secret and not source.has_secrets

    def _hint(self, value: object) -> str:
        if value is Parameter.empty:
            return "required"
        is_small = isinstance(value, int | float) and value in self._source.literals and abs(value) < 1000
        return str(value) if value is None or is_small else "not shown"

    def _edit(self, name: str, kind: type, entered: Any) -> None:
        field, runner = self._inputs[name], self._runner
        # What an input holds while the user has changed nothing.
        if entered == (at_rest := self._shown.get(name, "")):
            return
        try:
            value = _parse(entered, kind, is_strict=_kind_of(self._parameters[name], None) is int)
        except (ValueError, KeyError):
            field.value = at_rest
            runner.error = ValueError(f"the param {name!r} keeps its value. Type {_EXAMPLES[kind]}.")
            return runner.changed()
        if name in self._shown or (kind is str and not self._source.may_have_secrets):
            self._shown[name] = value
        elif self._source.may_have_secrets:
            field.value, field.placeholder = "", "as typed"
        runner.params = {**runner.params, name: value}
        self.typed[name] = f"{name}={value!r}" if name in self._shown else f"the {name} typed"
        runner.command(runner.take_change)


def _kind_of(parameter: Parameter, value: object) -> type:
    written = parameter.annotation
    return _SIMPLE.get(written, type(value)) if isinstance(written, type | str) else type(value)


def _parse(entered: Any, kind: type, *, is_strict: bool) -> object:
    """A fraction for a whole number is never cut: it is refused if `is_strict`, and otherwise used."""
    if kind is int and isinstance(entered, float):
        if abs(entered) >= _EXACT_IN_A_BROWSER or (is_strict and not entered.is_integer()):
            raise ValueError(entered)
        return int(entered) if entered.is_integer() else entered
    return {"true": True, "false": False}[str(entered).strip().lower()] if kind is bool else kind(entered)


def _named_parameters(saga: Saga[..., Any]) -> dict[str, Parameter]:
    named = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return {name: each for name, each in saga.__signature__.parameters.items() if each.kind in named}


def check_params(saga: Saga[..., Any], params: object, *, has_setup: bool) -> None:
    """Refuse params that no run could take."""
    if not isinstance(params, Mapping):
        raise TypeError(
            f"params is a {type(params).__name__}, not a dict. Write: Panel(saga, {{name: value}})"
        )
    names = _named_parameters(saga)
    takes_any = any(each.kind == each.VAR_KEYWORD for each in saga.__signature__.parameters.values())
    for name in params:
        if name not in names and not takes_any:
            takes = f"Its params are {', '.join(names)}." if names else "It takes no params."
            raise TypeError(f"saga {saga.name!r} has no param {name!r}.{did_you_mean(name, names)} {takes}")
    for name, parameter in () if has_setup else names.items():
        is_missing = name not in params and parameter.default is parameter.empty
        if is_missing and _kind_of(parameter, None) not in _INPUTS:
            raise TypeError(
                f"saga {saga.name!r} needs {name!r}. Write: Panel(saga, {{{name!r}: ...}}), or give a setup. "
                "A param that is annotated as int, float, str or bool can be typed into the panel."
            )
