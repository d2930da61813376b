import shutil

import nbformat
import pytest
from view_sagas import html_of, nothing, race, raises, run_workflow

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH"),
]

HOSTILE = "<img src=x onerror=alert(1)> costs $5 or $10"
SHAPES = """timeline => [...timeline.querySelectorAll('.nbsaga-bar')].map(bar => {
    const box = bar.getBoundingClientRect(), origin = timeline.getBoundingClientRect();
    return [box.x - origin.x, box.y - origin.y, box.width, box.height, getComputedStyle(bar).backgroundColor];
})"""


async def hostile(step):
    await step.do(HOSTILE, lambda: HOSTILE, rollback=nothing)
    await step.do("next", raises(ValueError(HOSTILE)))


def test_untrusted_notebook_shows_the_same_picture_and_text_stays_text(tmp_path):
    from browser.lab import Lab

    race_html, hostile_html = html_of(run_workflow(race)), html_of(run_workflow(hostile))
    outputs = [
        nbformat.v4.new_output("display_data", {"text/html": page})
        for page in (race_html, hostile_html + '<style class="stripped-unless-trusted"></style>')
    ]
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell("", outputs=outputs)],
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    )
    nbformat.write(notebook, tmp_path / "untrusted.ipynb")

    with Lab(tmp_path) as lab, lab.open("untrusted.ipynb") as opened:
        first, second = (opened.page.locator(".nbsaga-timeline").nth(index) for index in range(2))
        second.locator("summary").first.click()
        assert opened.page.locator(".stripped-unless-trusted").count() == 0

        columns = [first.locator(f".nbsaga-{part}").all_inner_texts() for part in ("start", "name", "undo")]
        assert columns == [["1", "2", "3", "4"], ["slow", "quick", "middling", "last"], ["3", "2", "1", ""]]

        assert second.locator(".nbsaga-name").first.inner_text() == HOSTILE
        assert f"output '{HOSTILE}'" in second.inner_text()
        assert second.locator("img, mjx-container").count() == 0

        sanitised = first.evaluate(SHAPES)
        first.evaluate("(timeline, html) => { timeline.outerHTML = html }", race_html)
        assert len(sanitised) == 7
        assert first.evaluate(SHAPES) == sanitised
