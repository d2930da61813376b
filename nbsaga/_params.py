"""A run's params, which show without their secrets."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from nbsaga._engine import REDACTED, Describer, Execution

# A name, a key or a field that says so, or a URL that has a password.
_SECRET = re.compile(
    r"pass(w|\b)|pwd|secret|token|cred(s\b|ential)|auth(\b|oriz)|bearer|cookie|key\b|://[^/\s]*:[^/\s]*@",
    re.I,
)


class Params(Mapping[str, Any]):
    def __init__(self, values: Mapping[str, Any], has_secrets: bool, describer: Describer) -> None:
        self._values, self._has_secrets, self._describer = values, has_secrets, describer

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {self._show(name)}" for name in self._values) + "}"

    def _show(self, name: str) -> str:
        text = str(self._describer.output(self._values[name]))
        return REDACTED if self._has_secrets or _SECRET.search(f"{name} {text}") else text


def params_of(run: Execution) -> Params:
    values: dict[str, Any] = {}
    if run.arguments is not None:
        signature = inspect.signature(run.definition.workflow)
        bound = signature.bind(None, *run.arguments[0], **run.arguments[1])
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            is_many = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            values.update(value if is_many else {name: value})
    return Params(values, run.has_secrets, run.describer)
