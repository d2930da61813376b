"""Real runs for the tests of the views."""

import asyncio

import nbsaga
from nbsaga._views.timeline import timeline_html, timeline_text


def nothing():
    return None


def takes(seconds, output=None):
    async def action():
        await nbsaga.sleep(seconds)
        return output

    return action


def raises(error):
    def action():
        raise error

    return action


def html_of(run, **options):
    return timeline_html(run._journal, **options)


def text_of(run, **options):
    return timeline_text(run._journal, **options)


def run_workflow(workflow, **options):
    return nbsaga.saga(workflow).run(virtual_time=True, **options)


async def order(step):
    await step.do("reserve", takes(1, {"sku": 7}), rollback=takes(1))
    await step.do(
        "charge", takes(2), rollback=takes(2), rollback_config={"retries": {"limit": 1, "delay": 10}}
    )
    await step.do("email", takes(1))
    await step.do("ship", takes(1), rollback=takes(1), config={"retries": {"limit": 1, "delay": 30}})
    return "shipped"


async def race(step):
    await asyncio.gather(
        step.do("slow", takes(3), rollback=takes(1)),
        step.do("quick", takes(1), rollback=takes(1)),
        step.do("middling", takes(2), rollback=takes(1)),
    )
    await step.do("last", raises(ValueError("no funds")))


async def blink_and_wait(step):
    await step.do("open", nothing, rollback=nothing)
    await step.do("write", nothing, rollback=nothing)
    await step.sleep("cool off", "1 hour")
    await step.do("verify", raises(OSError("bad sum")), rollback=nothing)


def many(names, *, fails=lambda index: False):
    """A run of these steps, in which the workflow catches the failures and then fails at a last step."""

    async def workflow(step):
        for index, name in enumerate(names):
            error = fails(index)
            try:
                await step.do(name, raises(error) if error else nothing, rollback=nothing)
            except Exception:
                continue
        await step.do(names[-1], raises(OSError("disk full")), rollback=nothing)

    return run_workflow(workflow)
