"""The inputs for params, and what a panel may put into its widgets."""

import json

import ipywidgets as widgets
import pytest
from panel_driver import Bank, click, control, labelled, open_tab, text_of, transfer

import nbsaga
from nbsaga import Panel

SECRET = "hunter2-s3cret"
PIN = 987654


@nbsaga.saga
async def echo(step, count=1, rate=0.5, name="bob", rush=False, rows=(), limit: int | None = None):
    return count, rate, name, rush


@nbsaga.saga
async def login(step, vault, password, pin, tries=3):
    token = await step.do("login", lambda: vault.setdefault("token", f"{password}/{pin}"), sensitive=True)
    await step.do("use", lambda: print(password) or f"used {token}")
    return token


@pytest.fixture
def sent(monkeypatch):
    """All that the widgets tell the browser."""
    messages = []
    monkeypatch.setattr(widgets.Widget, "_send", lambda _, message, buffers=None: messages.append(message))
    monkeypatch.setattr(
        widgets.Widget, "_widget_construction_callback", lambda widget: messages.append(widget.get_state())
    )
    return lambda: json.dumps(messages, default=str)


def test_simple_params_have_inputs():
    panel = Panel(echo, {"count": 2})
    assert [control(panel, name).value for name in ("count", "rate", "name", "rush")] == [
        2,
        0.5,
        "bob",
        False,
    ]
    assert not labelled(panel, "rows")
    for name, value in {"rate": 2, "name": "", "rush": True}.items():
        control(panel, name).value = value
    click(panel, "Run")
    assert panel.run.output == (2, 2.0, "", True)


@pytest.mark.parametrize("given", [{"count": 2**60 + 1}, {"rate": float("inf")}, {"name": "two\nlines"}])
def test_a_value_that_an_input_would_change_reaches_the_run_as_it_is(given):
    panel = Panel(echo, given)
    ((name, value),) = given.items()
    assert control(panel, name).value == ""
    click(panel, "Run")
    assert value in panel.run.output


def test_a_required_param_is_typed_in():
    @nbsaga.saga
    async def double(step, number: int):
        return number * 2

    panel = Panel(double)
    click(panel, "Run")
    assert "type a value for 'number' above, and click Run" in text_of(panel)
    control(panel, "number").value = "many"
    assert "Type a whole number" in text_of(panel)
    control(panel, "number").value = " 21 "
    click(panel, "Run")
    assert panel.run.output == 42


def test_a_fraction_typed_for_a_whole_number_is_used_or_refused_but_never_cut():
    @nbsaga.saga
    async def pay(step, amount=100, copies: int = 1):
        return amount, copies

    panel = Panel(pay, setup=dict)
    control(panel, "amount").value = 12.75
    control(panel, "copies").value = 2.5
    assert "'copies' keeps its value" in text_of(panel)
    assert panel.run.output == (12.75, 1) == (control(panel, "amount").value, control(panel, "copies").value)
    control(panel, "amount").value = control(panel, "copies").value = 3
    assert repr(panel.run.output) == "(3, 3)"


def test_an_input_shows_what_setup_gives_until_it_is_changed():
    panel = Panel(echo, setup=lambda: {"count": 9, "name": SECRET})
    assert (control(panel, "count").value, control(panel, "name").placeholder) == (9, "from setup")
    assert len(panel.history) == 1
    control(panel, "count").value = 1
    assert panel.run.output == (1, 0.5, SECRET, False)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((transfer.__wrapped__,), {}, "takes a saga, not a function"),
        ((transfer, [Bank()]), {}, "not a dict"),
        ((transfer, {"amuont": 1}), {}, "no param 'amuont'. Did you mean 'amount'"),
        ((transfer,), {}, "needs 'bank'"),
        ((transfer,), {"setup": {"bank": Bank()}}, "setup is a dict, not a function"),
    ],
)
def test_a_mistake_raises_with_its_fix(arguments, options, message):
    with pytest.raises(TypeError, match=message):
        Panel(*arguments, **options)


def test_a_given_text_is_never_sent_to_the_browser(sent):
    panel = Panel(echo, {"name": SECRET})
    assert control(panel, "name").placeholder == "not shown"
    assert "bob" not in sent() and SECRET not in sent() and "not shown" in sent()


@pytest.mark.parametrize("has_setup", [True, False])
@pytest.mark.parametrize("faults", [[], ["use"], ["login:lost-reply"], ["login"]])
def test_a_sensitive_value_is_never_sent_to_the_browser(sent, has_setup, faults):
    given = {"vault": {}, "password": SECRET, "pin": PIN}
    options = {"setup": lambda: {**given, "vault": {}}} if has_setup else {"params": given}
    panel = Panel(login, **options, observe=lambda world: world["vault"])
    click(panel, "Run")
    panel.faults = faults
    click(panel, "Run")
    for title in ("Steps", "Attempts", "Journal", "Runs"):
        open_tab(panel, title)
    assert control(panel, "tries").placeholder == "3"
    assert "redacted" in sent() and SECRET not in sent() and str(PIN) not in sent()


def test_a_typed_secret_is_taken_out_of_its_input():
    panel = Panel(login, {"vault": {}, "password": "", "pin": 1})
    control(panel, "password").value, control(panel, "pin").value = SECRET, str(PIN)
    assert (control(panel, "password").value, control(panel, "pin").value) == ("", "")
    click(panel, "Run")
    assert panel.run.output == f"{SECRET}/{PIN}"
