"""A saga of one step, which fails after it."""

import nbsaga


def undone(action, rollback, *, then=lambda: None, faults=(), **options):
    """`then` is what happens in the world between the step and the failure."""

    @nbsaga.saga
    async def one_step(step):
        await step.do("it", action, rollback=rollback, **options)
        then()
        raise ValueError("a later step failed")

    return one_step.run(faults=faults, virtual_time=True)


def undo_error(run):
    (error,) = run.rollback_errors.values()
    return str(error)
