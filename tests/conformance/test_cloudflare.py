"""Workflows recorded on Cloudflare's local engine (miniflare 5.20261217.1), replayed call for call.

Each line of cloudflare.jsonl holds a workflow as a tree of operations, and what that engine did with it.
Its numbers are milliseconds.
"""

import asyncio
import json
import sys
from pathlib import Path

import pytest

import nbsaga

RECORDINGS = [
    json.loads(line) for line in Path(__file__).with_name("cloudflare.jsonl").read_text().splitlines()
]
DEFAULTS = {"retries": {"limit": 5, "delay": 1, "backoff": "exponential"}, "timeout": "10 minutes"}


def seconds(value):
    return value if isinstance(value, str) else value / 1000


def translate(config):
    if config is None:
        return None
    ours = {}
    if "timeout" in config:
        ours["timeout"] = seconds(config["timeout"])
    if "retries" in config:
        delay = config["retries"]["delay"]
        if isinstance(delay, dict):
            table = delay["byAttempt"]
            ours["retries"] = {**config["retries"], "delay": lambda ctx: seconds(nth(table, ctx.attempt))}
        else:
            ours["retries"] = {**config["retries"], "delay": seconds(delay)}
    return ours


def nth(entries, attempt):
    return entries[min(attempt, len(entries)) - 1]


def describe(error):
    kinds = {
        nbsaga.StepTimeoutError: "timeout",
        nbsaga.ConfigError: "invalid",
        nbsaga.TerminatedError: "terminated",
    }
    return {"kind": kinds[type(error)]} if type(error) in kinds else {"kind": "user", "message": str(error)}


def start_at_once(coroutine):
    loop = asyncio.get_running_loop()
    if sys.version_info >= (3, 12):
        asyncio.Task(coroutine, loop=loop, eager_start=True)
        return
    # Python 3.11 has no eager tasks, so take the new task's first turn off the loop's queue, and run it now.
    caller = asyncio.current_task()
    loop.create_task(coroutine)
    asyncio.tasks._leave_task(loop, caller)
    try:
        loop._ready.pop()._run()
    finally:
        asyncio.tasks._enter_task(loop, caller)


def branch(coroutine):
    """Start a branch as JavaScript does: up to its first wait, and with no complaint if nothing joins it."""
    outcome = asyncio.get_running_loop().create_future()
    outcome.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def body():
        try:
            try:
                await coroutine
            finally:
                await asyncio.sleep(0)  # a promise settles after the current job, never within it
        except asyncio.CancelledError:
            outcome.cancel()
        except Exception as error:
            if not outcome.done():
                outcome.set_exception(error)
        else:
            if not outcome.done():
                outcome.set_result(None)

    start_at_once(body())
    return outcome


class Player:
    def __init__(self):
        self.trace = []
        self.spawned = {}

    async def play(self, step, node):
        op = node["op"]
        if op == "step":
            await self.do(step, node)
        elif op == "seq":
            for child in node["of"]:
                await self.play(step, child)
        elif op in ("all", "allSettled", "race"):
            branches = [branch(self.play(step, child)) for child in node["of"]]
            if op == "race":
                done, _ = await asyncio.wait(branches, return_when=asyncio.FIRST_COMPLETED)
                next(each for each in branches if each in done).result()
            else:
                await asyncio.gather(*branches, return_exceptions=op == "allSettled")
        elif op == "spawn":
            self.spawned[node["id"]] = branch(self.play(step, node["body"]))
        elif op == "join":
            await self.spawned[node["id"]]
        elif op == "try":
            try:
                await self.play(step, node["body"])
            except Exception as error:
                self.trace.append({"ev": "caught", "error": describe(error)})
                if "catch" in node:
                    await self.play(step, node["catch"])
                if node.get("rethrow"):
                    raise
        elif op == "throw":
            raise (nbsaga.NonRetryableError if node.get("nonRetryable") else Exception)(node["message"])
        elif op == "sleep":
            await step.sleep(node["name"], seconds(node["duration"]))
        else:
            payload = await step.wait_for_event(
                node["name"], type=node["type"], timeout=seconds(node["timeout"])
            )
            self.trace.append({"ev": "event", "step": node["name"], "payload": payload})

    async def do(self, step, node):
        name, rollback = node["name"], node.get("rollback")

        async def action(ctx):
            self.trace.append({"ev": "do", "step": name, "count": ctx.occurrence, "attempt": ctx.attempt})
            return await self.act("do", name, ctx.occurrence, ctx.attempt, node["attempts"])

        async def handler(ctx):
            entry = {"ev": "undo", "step": name, "count": ctx.occurrence, "attempt": ctx.rollback_attempt}
            entry |= {"ctxAttempt": ctx.attempt, "error": describe(ctx.error)}
            if ctx.output is not None:
                entry["output"] = json.loads(json.dumps(ctx.output))
            self.trace.append(entry)
            if rollback.get("mutate"):
                ctx.output["mutated"] = True
            await self.act("undo", name, ctx.occurrence, ctx.rollback_attempt, rollback["attempts"])

        output = await step.do(
            name * node.get("nameRepeat", 1),
            action,
            config=translate(node.get("config")),
            rollback=handler if rollback and not rollback.get("omitHandler") else None,
            rollback_config=translate(rollback.get("config")) if rollback else None,
            sensitive="sensitive" in node.get("config", {}),
        )
        if node.get("mutate"):
            output["mutated"] = True
        if node.get("showResult"):
            self.trace.append({"ev": "result", "step": name, "output": output})

    async def act(self, phase, name, count, attempt, plan):
        what = nth(plan, attempt)
        if what["do"] == "hang":
            await nbsaga.sleep("1 year")
        if what.get("ms"):
            await nbsaga.sleep(seconds(what["ms"]))
        end = {"ev": f"{phase}_end", "step": name, "count": count, "attempt": attempt, "how": what["do"]}
        self.trace.append(end)
        tag = f"{'undo ' if phase == 'undo' else ''}{name}/{count}/{attempt}"
        if what["do"] in ("throw", "nonretryable"):
            error = Exception if what["do"] == "throw" else nbsaga.NonRetryableError
            raise error(what.get("message", f"{tag} failed"))
        return json.loads(json.dumps(what.get("value", tag))) if what["do"] == "ok" else None


async def replay(scenario):
    player = Player()
    saga = nbsaga.saga(player.play, config=DEFAULTS, rollback_config=DEFAULTS)
    run = saga.start({"node": scenario["workflow"]}, virtual_time="external" not in scenario)
    for order in scenario.get("external", ()):
        await asyncio.sleep(seconds(order["at"]))
        if order["do"] == "terminate":
            run.terminate(rollback=order.get("rollback", False))
        else:
            run.send_event(order["type"], order["payload"])
    return await run, player.trace


def milliseconds(text):
    units = {"ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000}
    words = text.split()
    return sum(float(number) * units[unit] for number, unit in zip(words[::2], words[1::2], strict=True))


def retry_waits(run):
    journal = run.journal
    starts = journal[journal.event == "attempt_started"]
    started_at = {(row.step, row.occurrence, row.phase, row.attempt): row.time for row in starts.itertuples()}
    waits = []
    for row in journal[journal.event == "retry_scheduled"].itertuples():
        wait = milliseconds(row.detail)
        waited = started_at[row.step, row.occurrence, row.phase, row.attempt + 1] - row.time
        assert waited.total_seconds() * 1000 >= wait - 1
        waits.append(
            {
                "phase": row.phase,
                "step": row.step,
                "count": row.occurrence,
                "attempt": row.attempt,
                "ms": wait,
            }
        )
    return waits


def test_every_recording_is_there():
    assert len(RECORDINGS) == 78


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda recording: recording["id"])
def test_same_calls_order_statuses_and_retry_waits(recording):
    expected = recording["expected"]
    run, trace = asyncio.run(replay(recording["scenario"]))
    assert trace == expected["trace"]
    without_walk = {"complete": "complete", "errored": "failed", "terminated": "stuck"}[expected["status"]]
    assert (
        run.status == {"complete": "rolled_back", "failed": "stuck", None: without_walk}[expected["rollback"]]
    )
    error = {"kind": "terminated"} if expected["status"] == "terminated" else expected["error"]
    assert (run.error and describe(run.error)) == error
    assert retry_waits(run) == expected["retryWaits"]
