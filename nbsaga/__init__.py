"""Sagas in Jupyter: steps that carry their own undo, and a checker that shows which undo is wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nbsaga._engine import (
    ConfigError,
    Fault,
    InjectedError,
    NonRetryableError,
    RecordedError,
    RetryConfig,
    RollbackContext,
    Step,
    StepConfig,
    StepContext,
    StepTimeoutError,
    TerminatedError,
    UnknownOutcomeError,
    fault_point,
    now,
    sleep,
)
from nbsaga._history import History, history
from nbsaga._opening import begin
from nbsaga._run import Run, run_of
from nbsaga._saga import Saga, saga
from nbsaga._subscribers import JournalEvent, subscribe

__all__ = [
    "ConfigError",
    "Fault",
    "Finding",
    "History",
    "InjectedError",
    "JournalEvent",
    "NonRetryableError",
    "Panel",
    "RecordedError",
    "Report",
    "RetryConfig",
    "RollbackContext",
    "Run",
    "Saga",
    "Step",
    "StepConfig",
    "StepContext",
    "StepTimeoutError",
    "TerminatedError",
    "UnknownOutcomeError",
    "begin",
    "check",
    "check_async",
    "fault_point",
    "history",
    "load_ipython_extension",
    "now",
    "run_of",
    "saga",
    "sample",
    "sleep",
    "subscribe",
    "undo",
    "unload_ipython_extension",
]

if TYPE_CHECKING:
    from nbsaga import otel as otel
    from nbsaga import undo
    from nbsaga._checker import Finding, Report, check, check_async, sample
    from nbsaga._notebook.magic import load_ipython_extension, unload_ipython_extension
    from nbsaga._notebook.panel import Panel
else:
    _LOADED_ON_USE = {
        **dict.fromkeys(["Finding", "Report", "check", "check_async", "sample"], "nbsaga._checker"),
        **dict.fromkeys(["load_ipython_extension", "unload_ipython_extension"], "nbsaga._notebook.magic"),
        "Panel": "nbsaga._notebook.panel",
    }

    def __getattr__(name: str) -> Any:
        if name in ("otel", "undo"):
            return import_module(f"nbsaga.{name}")
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module 'nbsaga' has no attribute {name!r}")
        return getattr(import_module(_LOADED_ON_USE[name]), name)

    def __dir__() -> list[str]:
        return __all__
