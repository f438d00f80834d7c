"""Starting `abm view`, and working its page as a user would."""

import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
PATIENCE = 120_000
"""In milliseconds. It is only ever used up by a failure."""

WITHOUT_A_NETWORK = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("The server reached out:", event, arguments, file=sys.stderr)
        raise OSError("no network")

sys.addaudithook(refuse)
from abm.cli import main
main()
"""


@contextmanager
def serving(*arguments, folder=None, errors=None):
    """The process of `abm view`, which may call nobody, and its address."""
    command = [sys.executable, "-c", WITHOUT_A_NETWORK, "view", *arguments, "--no-browser"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=errors, text=True
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


class LivePage:
    """An open page. Its `faults` are errors, and requests that failed or were meant for others."""

    def __init__(self, browser, address):
        self.faults = []
        self.page = page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE)
        page.route(lambda url: not url.startswith(f"{address}/"), self._refuse)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("response", lambda it: it.status >= 400 and self.faults.append(it.url))
        page.goto(address)
        self.shows(".period", "Period 1")

    def _refuse(self, route):
        self.faults.append(route.request.url)
        route.abort()

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, timeout=PATIENCE)

    def holds(self, label, text):
        expect(self.page.get_by_label(label, exact=True)).to_have_value(text, timeout=PATIENCE)

    def press(self, name):
        self.page.get_by_role("button", name=name).click()

    def choose(self, label, option):
        self.page.locator(".v-select", has=self.page.get_by_label(label, exact=True)).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def type(self, label, text):
        box = self.page.get_by_label(label, exact=True)
        box.fill(text)
        box.press("Enter")

    def nudge(self, label):
        """Move a slider one step to the right."""
        self.page.get_by_role("slider", name=f"{label} slider").press("ArrowRight")

    def period(self):
        return int(self.page.locator(".period").inner_text().split()[1])

    def play_until(self, period):
        self.press("▶")
        self.page.wait_for_function(
            "period => document.querySelector('.period').textContent.split(' ')[1] >= period",
            arg=period,
        )
