"""Make images/timeline.png: run a saga cell in JupyterLab, and photograph it in Chromium.

Needs the `dev` extra and `chromium` on PATH. Run: python docs/make_screenshot.py
"""

import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent

SETUP = """\
%load_ext nbsaga
import asyncio
import nbsaga

class Service:
    def __init__(self, latency):
        self.latency = latency
    async def book(self, ctx):
        await nbsaga.sleep(self.latency)
    async def cancel(self, ctx):
        await nbsaga.sleep(self.latency / 2)

bank, airline, hotel, cars, mail = map(Service, (0.2, 0.7, 0.15, 0.25, 0.1))
"""

CELL = """\
%%saga trip --fail hotel:error:1 --fail car:lost-reply --virtual-time
await step.do("charge", bank.book, rollback=bank.cancel)
await asyncio.gather(
    step.do("flight", airline.book, rollback=airline.cancel),
    step.do("hotel", hotel.book, rollback=hotel.cancel, config={"retries": {"limit": 2, "delay": "250 ms"}}),
)
await step.do("email", mail.book)
await step.do("car", cars.book, rollback=cars.cancel)"""


def main() -> None:
    sys.path.insert(0, str(DOCS.parent / "tests" / "browser"))
    from lab import Lab

    with (
        tempfile.TemporaryDirectory() as folder,
        Lab(folder) as lab,
        lab.new(SETUP, CELL, "", scale=1.5) as notebook,
    ):
        notebook.run_all()
        notebook.page.locator(".nbsaga-status", has_text="rolled back").wait_for()
        notebook.page.add_style_tag(
            content=".jp-mod-active { outline: none !important; box-shadow: none !important }"
        )
        notebook.page.locator(".jp-CodeCell").nth(1).screenshot(path=DOCS / "images" / "timeline.png")


if __name__ == "__main__":
    main()
