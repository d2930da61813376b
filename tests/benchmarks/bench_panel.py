"""From a toggle to the new timeline, in a real kernel, with the messages to the browser sent."""

from kernels import Kernel

_SOURCE = """
import asyncio
from statistics import median
from time import perf_counter

import ipywidgets
import nbsaga
from IPython.display import display

def descendants(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from descendants(child)

def nothing():
    pass

async def measure(steps):
    @nbsaga.saga
    async def load(step):
        for number in range(steps):
            await step.do(f"write {number}", nothing, rollback=nothing)

    began = perf_counter()
    panel = nbsaga.Panel(load, setup=lambda: None, observe=lambda world: {"rows": 0})
    display(panel)
    await panel.settled()
    opening = perf_counter() - began

    widgets = list(descendants(panel))
    last = f"write {steps - 1}"
    if steps > 20:
        next(w for w in widgets if getattr(w, "placeholder", "") == "Filter steps").value = last
    toggle = next(w for w in descendants(panel) if getattr(w, "description", "") == last)
    timeline = next(w for w in widgets if isinstance(w, ipywidgets.Tab)).children[0]
    drawn = asyncio.Event()
    timeline.observe(lambda change: "nbsaga-state" in change["new"] and drawn.set(), "value")
    times = []
    for _ in range(20):
        drawn.clear()
        began = perf_counter()
        toggle.value = not toggle.value
        await drawn.wait()
        times.append(perf_counter() - began)
        await panel.settled()
        assert panel.run.status == ("rolled_back" if toggle.value else "complete")
    panel.close()
    # Every other toggle fails the last step, and so undoes all of them.
    return 1000 * opening, 1000 * median(times[::2])

await measure(2)
"""


def measure() -> dict[str, float]:
    figures = {}
    with Kernel() as kernel:
        kernel.ok(_SOURCE)
        for steps in (20, 200, 10_000):
            kernel.ok(f"times = await measure({steps})")
            opening, toggle = kernel.value("times")
            figures[f"panel, {steps:,} steps: open and first run (ms)"] = opening
            figures[f"panel, {steps:,} steps: toggle to new timeline (ms)"] = toggle
    return figures
