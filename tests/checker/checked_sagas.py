"""Sagas with a known mistake, each beside its mended form."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace

import nbsaga

RETRY = {"retries": 2}


class Bank:
    def __init__(self):
        self.balances = {"alice": 500, "bob": 0}
        self.entries = {}
        self.reversed = set()

    def post(self, account, amount, key=None):
        key = key or len(self.entries)
        if key not in self.entries and key not in self.reversed:
            self.entries[key] = account, amount
            self.balances[account] += amount
        return SimpleNamespace(id=key)

    def reverse(self, key):
        if key in self.entries and key not in self.reversed:
            account, amount = self.entries[key]
            self.balances[account] -= amount
        self.reversed.add(key)


def bank_world():
    return {"bank": Bank()}


def balances(world):
    return world["bank"].balances


@dataclass
class Case:
    broken: nbsaga.Saga
    mended: nbsaga.Saga
    setup: object
    observe: object

    def check(self, saga=None, **options):
        return nbsaga.check(saga or self.broken, setup=self.setup, observe=self.observe, **options)


@nbsaga.saga
async def transfer(step, bank):
    for name, account, amount in (("debit", "alice", -100), ("credit", "bob", 100)):
        await step.do(
            name, lambda ctx: bank.post(account, amount, ctx.key), rollback=lambda ctx: bank.reverse(ctx.key)
        )


@nbsaga.saga
async def reads_output(step, bank):
    await step.do(
        "debit",
        lambda: bank.post("alice", -100),
        rollback=lambda ctx: bank.reverse(ctx.output.id),
    )
    await step.do(
        "credit",
        lambda: bank.post("bob", 100),
        rollback=lambda ctx: bank.reverse(ctx.output.id),
    )


@nbsaga.saga
async def always_refunds(step, bank):
    await step.do(
        "debit",
        lambda ctx: bank.post("alice", -100, ctx.key),
        rollback=lambda ctx: bank.post("alice", 100, ctx.key + "/refund"),
    )
    await step.do(
        "credit", lambda ctx: bank.post("bob", 100, ctx.key), rollback=lambda ctx: bank.reverse(ctx.key)
    )


@nbsaga.saga
async def gives_up(step, bank):
    def take_back(ctx):
        if ctx.output is None:
            return
        bank.reverse(ctx.output.id)

    await step.do(
        "debit", lambda ctx: bank.post("alice", -100, ctx.key), rollback=lambda ctx: bank.reverse(ctx.key)
    )
    await step.do("credit", lambda: bank.post("bob", 100), rollback=take_back)


def charge(keyed):
    @nbsaga.saga
    async def charge(step, bank):
        earlier = set(bank.entries)

        def refund():
            for key in bank.entries.keys() - earlier:
                bank.reverse(key)

        await step.do(
            "charge",
            lambda ctx: bank.post("alice", -30, ctx.key if keyed else None),
            config=RETRY,
            rollback=refund,
        )
        await step.do("ship", lambda: None)

    return charge


def refund(keyed):
    @nbsaga.saga
    async def refund(step, bank):
        def pay_back(ctx):
            if ctx.key in bank.entries:
                bank.post("alice", 30, ctx.key + "/refund" if keyed else None)

        await step.do(
            "charge", lambda ctx: bank.post("alice", -30, ctx.key), rollback=pay_back, rollback_config=RETRY
        )
        await step.do("ship", lambda: None)

    return refund


def cached_row(thorough):
    @nbsaga.saga
    async def save(step, cache, rows):
        def write(ctx):
            cache[ctx.key] = "ann"
            nbsaga.fault_point("cache set")
            rows[ctx.key] = "ann"

        def erase(ctx):
            if thorough or ctx.key in rows:
                rows.pop(ctx.key, None)
                cache.pop(ctx.key, None)

        await step.do("write", write, rollback=erase)

    return save


def booking(leaves_marker):
    @nbsaga.saga
    async def book(step, seats, cancelled):
        def reserve(ctx):
            if ctx.key not in cancelled:
                seats[ctx.key] = "12A"

        def cancel(ctx):
            seats.pop(ctx.key, None)
            if leaves_marker:
                cancelled.add(ctx.key)

        await step.do("reserve", reserve, config={"timeout": "5 seconds"}, rollback=cancel)

    return book


def swap(store, version):
    old, store["current"] = store["current"], version
    return old


@nbsaga.saga
async def swap_from_output(step, store):
    await step.do("swap", lambda: swap(store, "v2"), rollback=lambda ctx: swap(store, ctx.output))
    await step.do("notify", lambda: None)


@nbsaga.saga
async def swap_after_reading(step, store):
    old = await step.do("read", lambda: store["current"])
    await step.do("swap", lambda: swap(store, "v2"), rollback=lambda: swap(store, old))
    await step.do("notify", lambda: None)


def database():
    with closing(sqlite3.connect(":memory:")) as db:
        yield {"db": db}


def tables(world):
    return world["db"].execute("select name from sqlite_master")


def create_table(careful):
    @nbsaga.saga
    async def create(step, db):
        existed = ("sales",) in tables({"db": db})

        def drop(ctx):
            if ctx.step_error is None or not (careful and existed):
                db.execute("drop table if exists sales")

        await step.do("create", lambda: db.execute("create table sales (amount)").close(), rollback=drop)

    return create


def with_stub(implemented):
    @nbsaga.saga
    async def provision(step, made):
        def remove_dns(ctx):
            if not implemented:
                raise NotImplementedError
            made.discard(ctx.key)

        for name in ("network", "server"):
            await step.do(name, lambda ctx: made.add(ctx.key), rollback=lambda ctx: made.discard(ctx.key))
        await step.do("dns", lambda ctx: made.add(ctx.key), rollback=remove_dns)

    return provision


def everything(world):
    return world


CASES = {
    "reads_output": Case(reads_output, transfer, bank_world, balances),
    "always_refunds": Case(always_refunds, transfer, bank_world, balances),
    "gives_up": Case(gives_up, transfer, bank_world, balances),
    "charge": Case(charge(False), charge(True), bank_world, balances),
    "refund": Case(refund(False), refund(True), bank_world, balances),
    "cached_row": Case(cached_row(False), cached_row(True), lambda: {"cache": {}, "rows": {}}, everything),
    "booking": Case(
        booking(False), booking(True), lambda: {"seats": {}, "cancelled": set()}, lambda w: w["seats"]
    ),
    "swap": Case(
        swap_from_output, swap_after_reading, lambda: {"store": {"current": "v1"}}, lambda w: w["store"]
    ),
    "create_table": Case(create_table(False), create_table(True), database, tables),
    "stub": Case(with_stub(False), with_stub(True), lambda: {"made": set()}, everything),
}
