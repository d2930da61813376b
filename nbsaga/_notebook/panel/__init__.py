"""Widgets with which to break a saga on purpose, steer its runs and read what happened."""

from nbsaga._notebook.panel.panel import Panel

__all__ = ["Panel"]
