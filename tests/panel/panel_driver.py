"""Working a panel by its labels, as its user does, and a small saga to work it on."""

import html
import re

import ipywidgets as widgets

import nbsaga


def widgets_of(widget):
    """The widgets that can be seen, and those on the other tabs."""
    if "nbp-hidden" not in widget._dom_classes:
        yield widget
        for child in getattr(widget, "children", ()):
            yield from widgets_of(child)


def labelled(panel, label):
    return [widget for widget in widgets_of(panel) if getattr(widget, "description", None) == label]


def control(panel, label):
    (found,) = labelled(panel, label)
    return found


def click(panel, *labels):
    for label in labels:
        control(panel, label).click()


def switch(panel, label):
    """A step's toggle, its kind and its number of attempts."""
    toggle = control(panel, label)
    return next(box.children for box in widgets_of(panel) if toggle in getattr(box, "children", ()))


def toggles(panel):
    boxes = [box for box in widgets_of(panel) if "nbp-switch" in box._dom_classes]
    return [
        each.description for box in boxes for each in widgets_of(box) if isinstance(each, widgets.Checkbox)
    ]


def field(panel, placeholder):
    return next(w for w in widgets_of(panel) if getattr(w, "placeholder", "").startswith(placeholder))


def open_tab(panel, title):
    tabs = next(widget for widget in widgets_of(panel) if isinstance(widget, widgets.Tab))
    tabs.selected_index = [tabs.get_title(index) for index in range(len(tabs.children))].index(title)
    return text_of(tabs.children[tabs.selected_index])


def html_of(widget):
    return "".join(each.value for each in widgets_of(widget) if isinstance(each, widgets.HTML))


def text_of(widget):
    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", html_of(widget), flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


class Bank:
    def __init__(self):
        self.entries = {}
        self.calls = []
        self.is_open = True

    def post(self, key, account, amount):
        self.calls.append(f"post {account}")
        self.entries[key] = (account, amount)

    def reverse(self, key, account):
        assert self.is_open, "the bank is closed"
        self.calls.append(f"reverse {account}")
        self.entries.pop(key, None)

    def balances(self):
        totals = {"alice": 500, "bob": 0}
        for account, amount in self.entries.values():
            totals[account] += amount
        return totals


@nbsaga.saga
async def transfer(step, bank, amount=100):
    await step.do(
        "debit",
        lambda ctx: bank.post(ctx.key, "alice", -amount),
        rollback=lambda ctx: bank.reverse(ctx.key, "alice"),
    )
    await step.do(
        "credit",
        lambda ctx: bank.post(ctx.key, "bob", amount),
        rollback=lambda ctx: bank.reverse(ctx.key, "bob"),
    )
    await step.do("notify", lambda: None)


class Worlds:
    """A `setup` that cleans up, and remembers every bank that it made."""

    def __init__(self):
        self.banks = []

    def setup(self):
        bank = Bank()
        self.banks.append(bank)
        yield {"bank": bank}
        bank.is_open = False

    @property
    def open(self):
        return [bank.is_open for bank in self.banks]


def balances(world):
    return world["bank"].balances()
