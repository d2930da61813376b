"""Inputs for a saga's simple params.

A notebook can save its widgets' state, so an input shows only a value that cannot be a secret.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from nbsaga._engine import did_you_mean
from nbsaga._notebook.panel.parts import Parts
from nbsaga._step_names import StepNames

if TYPE_CHECKING:
    from nbsaga._saga import Saga

_SIMPLE: dict[object, type] = {key: kind for kind in (bool, int, float, str) for key in (kind, kind.__name__)}
# An IntText would drop a fraction in silence.
_INPUTS = {bool: widgets.Checkbox, int: widgets.FloatText, float: widgets.FloatText, str: widgets.Text}
_EXACT_IN_A_BROWSER = 2**53


class ParamInputs:
    """`values` holds the params that were given or typed. The others come from `setup` or their defaults."""

    def __init__(
        self,
        parts: Parts,
        saga: Saga[..., Any],
        params: Mapping[str, Any],
        source: StepNames,
        edited: Callable[[], None],
        refused: Callable[[Exception], None],
    ) -> None:
        self.values = dict(params)
        self._parts = parts
        self._parameters = _named_parameters(saga)
        self._typed: dict[str, None] = {}
        self._source = source
        self._edited = edited
        self._refused = refused
        self._inputs: dict[str, Any] = {}
        # What an input shows, for the inputs that show their value.
        self._shown: dict[str, Any] = {}
        self.box = parts.bar()
        for name, parameter in self._parameters.items():
            value = params.get(name, parameter.default)
            self._add(name, value, _kind_of(parameter, value))

    @property
    def typed(self) -> list[str]:
        """As "amount=7", with the value only where its input shows it."""
        return [
            f"{name}={self._shown[name]!r}" if name in self._shown else f"the {name} typed"
            for name in self._typed
        ]

    def show_world(self, world: Mapping[str, Any]) -> None:
        """What `setup` gives takes the place of a default."""
        for name, value in world.items():
            if name in self.values or name not in self._inputs:
                continue
            if name not in self._shown:
                self._inputs[name].placeholder = "from setup"
            elif self._may_show(value) and type(value) is type(self._shown[name]):
                self._shown[name] = value
                self._inputs[name].value = value
            elif value is not self._shown[name]:
                self._add(name, None, type(value))
                self.show_world({name: value})

    def _add(self, name: str, value: Any, kind: type) -> None:
        self._shown.pop(name, None)
        if (
            kind in _INPUTS
            and (type(value) in (kind, int if kind is float else kind))
            and self._may_show(value)
        ):
            self._shown[name] = kind(value)
            options = {"indent": False} if kind is bool else {"continuous_update": False}
            field = self._parts.make(_INPUTS[kind], "nbp-param", description=name, value=value, **options)
        elif kind in _INPUTS:
            field = self._parts.make(
                widgets.Password if self._source.may_have_secrets else widgets.Text,
                "nbp-param",
                description=name,
                placeholder=self._hint(value),
                continuous_update=False,
            )
        else:
            self._inputs.pop(name, None)
            field = None
        if field is not None:
            self._inputs[name] = field
            field.observe(lambda change: self._edit(name, kind, change["new"]), "value")
        self.box.children = list(self._inputs.values())

    def _may_show(self, value: object) -> bool:
        source = self._source
        if isinstance(value, bool):
            return True
        if isinstance(value, int | float) and not source.has_secrets:
            is_exact = abs(value) < _EXACT_IN_A_BROWSER and math.isfinite(value)
            return is_exact and (value in source.literals or not source.may_have_secrets)
        return (
            type(value) is str
            and value in source.literals
            and value.isprintable()
            and not source.may_have_secrets
        )

    def _hint(self, value: object) -> str:
        if value is Parameter.empty:
            return "required"
        is_small = isinstance(value, int | float) and value in self._source.literals and abs(value) < 1000
        return str(value) if value is None or is_small else "not shown"

    def _refuse(self, name: str, example: str) -> None:
        self._refused(ValueError(f"the param {name!r} keeps its value. Type {example}."))

    def _edit(self, name: str, kind: type, value: Any) -> None:
        if name in self._shown:
            if value == self._shown[name]:
                return
            if kind is int and value.is_integer() and abs(value) < _EXACT_IN_A_BROWSER:
                value = int(value)
            elif kind is int and (value.is_integer() or _kind_of(self._parameters[name], value) is int):
                self._inputs[name].value = self._shown[name]
                self._refuse(name, "a whole number of at most 15 digits")
                return
            self._shown[name] = value
        elif not value:
            return
        else:
            field = self._inputs[name]
            if self._source.may_have_secrets:
                field.value, field.placeholder = "", "as typed"
            try:
                value = _parse(value, kind)
            except (ValueError, KeyError):
                example = {bool: "True or False", int: "a whole number", float: "a number"}[kind]
                field.value, field.placeholder = "", "unchanged"
                self._refuse(name, example)
                return
            if kind is str and not self._source.may_have_secrets:
                self._shown[name] = value
                field.placeholder = ""
        self.values, self._typed[name] = {**self.values, name: value}, None
        self._edited()


def _kind_of(parameter: Parameter, value: object) -> type:
    written = parameter.annotation
    return _SIMPLE.get(written, type(value)) if isinstance(written, type | str) else type(value)


def _parse(text: str, kind: type) -> object:
    return {"true": True, "false": False}[text.strip().lower()] if kind is bool else kind(text)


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
        if (
            name not in params
            and parameter.default is parameter.empty
            and _kind_of(parameter, None) not in _INPUTS
        ):
            raise TypeError(
                f"saga {saga.name!r} needs {name!r}. Write: Panel(saga, {{{name!r}: ...}}), or give a setup. "
                "A param that is annotated as int, float, str or bool can be typed into the panel."
            )
