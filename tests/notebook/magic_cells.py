"""Bodies for the magic's tests. They use what the `kernel` fixture defines."""

TWO_STEPS = """
await step.do("debit", does("debit"), rollback=does("undo debit"))
await step.do("credit", does("credit"), rollback=does("undo credit"))
"""
REAL_FAILURE = """
await step.do("debit", does("debit"), rollback=does("undo debit"))
await step.do("credit", lambda: boom())
"""
BROKEN_UNDO = """
await step.do("debit", does("debit"), rollback=lambda: {}["refund"])
await step.do("credit", lambda: boom())
"""


def assert_only_users_frames(cell):
    for foreign in ("nbsaga/_", "site-packages", "asyncio/base_events", "run_cell_magic", "SagaMagics"):
        assert foreign not in cell.text, cell.text
