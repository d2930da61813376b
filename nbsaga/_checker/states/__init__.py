"""What `observe` returns: copying it, comparing it, and showing how it differs."""

from nbsaga._checker.states.changes import Path, differing_parts, nearest, parts_of, same_but_for_order
from nbsaga._checker.states.diff import Diff, IsSecret, diff_states
from nbsaga._checker.states.secrets import secrets_in
from nbsaga._checker.states.values import ABSENT, Unreadable, same, snapshot

__all__ = [
    "ABSENT",
    "Diff",
    "IsSecret",
    "Path",
    "Unreadable",
    "diff_states",
    "differing_parts",
    "nearest",
    "parts_of",
    "same",
    "same_but_for_order",
    "secrets_in",
    "snapshot",
]
