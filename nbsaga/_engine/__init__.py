"""Runs and undoes steps, with the standard library alone. The rest of nbsaga imports it from here."""

from nbsaga._engine.activity import Activity
from nbsaga._engine.admission import is_failing
from nbsaga._engine.already_exists import says_already_exists, status_of_error
from nbsaga._engine.asyncio_internals import running_loop, start_task, survive_nested_runs, timer_contexts
from nbsaga._engine.attempt import Attempt, fault_point, keep_result
from nbsaga._engine.callables import discard_coroutines, how_to_pass_ctx
from nbsaga._engine.cells import CellScope, finish, open_run
from nbsaga._engine.clock import CLOCK, Clock, clock_after, now, sleep
from nbsaga._engine.closures import global_names, variables_of
from nbsaga._engine.commits import keep_steps
from nbsaga._engine.config import Config, RetryConfig, StepConfig, one_of, whole_number
from nbsaga._engine.context import RollbackContext, StepContext, key_of
from nbsaga._engine.definition import Definition, check_name
from nbsaga._engine.durations import SECOND, Duration, nanoseconds
from nbsaga._engine.errors import (
    EXITS,
    INTERRUPTIONS,
    ConfigError,
    InjectedError,
    NonRetryableError,
    RecordedError,
    StepTimeoutError,
    TerminatedError,
    UnknownOutcomeError,
    causes,
    did_you_mean,
    is_injected,
    replace_note,
)
from nbsaga._engine.execution import WITHOUT_ROLLBACK, Execution, current_run, is_the_workflows
from nbsaga._engine.faults import (
    KINDS,
    Fault,
    FaultPlan,
    Faults,
    Kind,
    Occasion,
    explain_unmatched,
    make_error,
    parse_faults,
)
from nbsaga._engine.interrupts import Watch, stay_if_dying
from nbsaga._engine.journal import ENDED, REDACTED, Event, Journal, Phase, Status, StepInfo, StepKind
from nbsaga._engine.listening import Listener, connect, listeners
from nbsaga._engine.looks import let_go
from nbsaga._engine.mending import Replacements, StepRef, check_request, take_up_walk
from nbsaga._engine.outputs import copy_plain
from nbsaga._engine.reach import globals_reached, members_of
from nbsaga._engine.ready import NOTHING_TO_UNDO, ReadyUndo
from nbsaga._engine.rebound import is_immutable
from nbsaga._engine.reopening import walk_again
from nbsaga._engine.reporting import (
    NOTE_START,
    call_to_go_on,
    how_it_ended,
    inner_run_is_stuck,
    list_steps,
    literals_of,
    log,
    report_exit,
)
from nbsaga._engine.resources import close_resources
from nbsaga._engine.results import failure_of_handler, failure_of_workflow, http_status
from nbsaga._engine.retries import end_attempt
from nbsaga._engine.run import begin, close, roll_back
from nbsaga._engine.scopes import end_or_halt, fail_scope, is_overtaken
from nbsaga._engine.starting import end_step, end_with_its_awaiter, enrol, run_step
from nbsaga._engine.state import Call, Scope, StepState
from nbsaga._engine.steps import Step, StepScope, calling_step, refuse_in_a_durable_workflow
from nbsaga._engine.text import Describer, message_of
from nbsaga._engine.transactions import has_a_transaction_open, is_in_a_transaction
from nbsaga._engine.user_code import is_library_file, is_user_code, outcome_of
from nbsaga._engine.waiting import end_of, join, own
from nbsaga._engine.walk import begin_walk, end_undo, open_undo, run_undo, steps_to_walk, walk_back

__all__ = [
    "Activity",
    "Attempt",
    "CLOCK",
    "Call",
    "CellScope",
    "Clock",
    "Config",
    "ConfigError",
    "Definition",
    "Describer",
    "Duration",
    "ENDED",
    "EXITS",
    "Event",
    "Execution",
    "Fault",
    "FaultPlan",
    "Faults",
    "INTERRUPTIONS",
    "InjectedError",
    "Journal",
    "KINDS",
    "Kind",
    "Listener",
    "NOTE_START",
    "NOTHING_TO_UNDO",
    "NonRetryableError",
    "Occasion",
    "Phase",
    "REDACTED",
    "ReadyUndo",
    "RecordedError",
    "Replacements",
    "RetryConfig",
    "RollbackContext",
    "SECOND",
    "Scope",
    "Status",
    "Step",
    "StepConfig",
    "StepContext",
    "StepInfo",
    "StepKind",
    "StepRef",
    "StepScope",
    "StepState",
    "StepTimeoutError",
    "TerminatedError",
    "UnknownOutcomeError",
    "WITHOUT_ROLLBACK",
    "Watch",
    "begin",
    "begin_walk",
    "call_to_go_on",
    "calling_step",
    "causes",
    "check_name",
    "check_request",
    "clock_after",
    "close",
    "close_resources",
    "connect",
    "copy_plain",
    "current_run",
    "did_you_mean",
    "discard_coroutines",
    "end_attempt",
    "end_of",
    "end_or_halt",
    "end_step",
    "end_undo",
    "end_with_its_awaiter",
    "enrol",
    "explain_unmatched",
    "fail_scope",
    "failure_of_handler",
    "failure_of_workflow",
    "fault_point",
    "finish",
    "global_names",
    "globals_reached",
    "has_a_transaction_open",
    "how_it_ended",
    "how_to_pass_ctx",
    "http_status",
    "inner_run_is_stuck",
    "is_failing",
    "is_immutable",
    "is_in_a_transaction",
    "is_injected",
    "is_library_file",
    "is_overtaken",
    "is_the_workflows",
    "is_user_code",
    "join",
    "keep_result",
    "keep_steps",
    "key_of",
    "let_go",
    "list_steps",
    "listeners",
    "literals_of",
    "log",
    "make_error",
    "members_of",
    "message_of",
    "nanoseconds",
    "now",
    "one_of",
    "open_run",
    "open_undo",
    "outcome_of",
    "own",
    "parse_faults",
    "refuse_in_a_durable_workflow",
    "replace_note",
    "report_exit",
    "roll_back",
    "run_step",
    "run_undo",
    "running_loop",
    "says_already_exists",
    "sleep",
    "start_task",
    "status_of_error",
    "stay_if_dying",
    "steps_to_walk",
    "survive_nested_runs",
    "take_up_walk",
    "timer_contexts",
    "variables_of",
    "walk_again",
    "walk_back",
    "whole_number",
]
