"""A page opened from its file in headless Chromium or Firefox, behind the same few verbs.

Playwright drives Chromium. It cannot drive Debian's Firefox, and Debian has no geckodriver for
Selenium, so Firefox is sent the commands of WebDriver BiDi directly.
"""

import base64
import itertools
import json
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0}
OFFLINE |= {"app.shield.optoutstudies.enabled": False, "nimbus.rollouts.enabled": False}
"""Firefox's preferences, so that it calls nobody."""
NAMES = ["chromium", "firefox"]
KEYS = {"Tab": "\ue004", "End": "\ue010", "ArrowUp": "\ue013", "ArrowDown": "\ue015"}
"""WebDriver's codes."""
PATIENCE = 120
"""In seconds. It is only ever used up by a failure."""


class Tab:
    def texts(self, selector):
        return self.run(
            "css => [...document.querySelectorAll(css)].map(e => e.innerText)", selector
        )

    def text(self, selector):
        return self.texts(selector)[0]

    def rows(self, selector):
        """The cells of each row of a table, under their headings."""
        script = "css => [...document.querySelector(css).rows].map(row => [...row.cells].map(%s))"
        headings, *rows = self.run(script % "cell => cell.innerText.trim()", selector)
        return [dict(zip(headings, row, strict=True)) for row in rows]

    def printed(self):
        """The text on A4 paper."""
        if not shutil.which("pdftotext"):
            pytest.skip("there is no pdftotext on PATH")
        command = ["pdftotext", "-raw", "-", "-"]
        text = subprocess.run(command, input=self.pdf(), capture_output=True, check=True).stdout
        return " ".join(text.decode().split())

    def check(self, width):
        assert self.run("() => [...document.images].every(image => image.naturalWidth > 0)")
        assert self.run("() => innerWidth") == width
        assert self.run("() => document.documentElement.scrollWidth") <= width


class Chromium(Tab):
    def __init__(self, browser):
        self.browser = browser

    @contextmanager
    def opened(self, path, width=1280):
        """The page must ask for nothing but itself, log nothing, and fit the screen."""
        address, requests, errors = Path(path).resolve().as_uri(), [], []
        viewport = {"width": width, "height": 800}
        with self.browser.new_context(viewport=viewport, offline=True) as context:
            context.route(lambda url: url != address, lambda route: route.abort())
            self.page = context.new_page()
            self.page.on("request", lambda request: requests.append(request.url))
            self.page.on("console", lambda message: errors.append(message.text))
            self.page.on("pageerror", lambda error: errors.append(str(error)))
            self.page.goto(address)
            yield self
            self.check(width)
        assert errors == []
        assert [url for url in requests if not url.startswith("data:")] == [address]

    def run(self, function, argument=None):
        return self.page.evaluate(function, argument)

    def click(self, selector):
        self.page.locator(selector).first.click()

    def select(self, selector, label):
        self.page.select_option(selector, label=label)

    def press(self, key):
        self.page.keyboard.press(key)

    def pdf(self):
        return self.page.pdf(format="A4", margin=dict.fromkeys(["left", "right"], "1cm"))


class Firefox(Tab):
    def __init__(self, socket):
        self.socket, self.numbers, self.logged = socket, itertools.count(), []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])

    @contextmanager
    def opened(self, path, width=1280):
        """The page must log nothing, and fit the screen."""
        self.tab = self._send("browsingContext.create", type="tab")["context"]
        self.logged.clear()
        self._on_tab("browsingContext.setViewport", viewport={"width": width, "height": 800})
        self._on_tab("browsingContext.navigate", url=Path(path).resolve().as_uri(), wait="complete")
        yield self
        self.check(width)
        self._on_tab("browsingContext.close")
        assert self.logged == []

    def run(self, function, argument=None):
        expression = f"JSON.stringify(({function})({json.dumps(argument)}) ?? null)"
        target = {"context": self.tab}
        answer = self._send(
            "script.evaluate", expression=expression, target=target, awaitPromise=False
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def click(self, selector):
        script = """css => {
            const element = document.querySelector(css);
            element.scrollIntoView({block: 'center', inline: 'center', behavior: 'instant'});
            const box = element.getBoundingClientRect();
            return {x: Math.round(box.x + box.width / 2), y: Math.round(box.y + box.height / 2)};
        }"""
        move = {"type": "pointerMove"} | self.run(script, selector)
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [move, *press])

    def select(self, selector, label):
        script = """([css, label]) => {
            const menu = document.querySelector(css);
            [...menu.options].find(option => option.label == label).selected = true;
            for (const name of ['input', 'change'])
                menu.dispatchEvent(new Event(name, {bubbles: true}));
        }"""
        self.run(script, [selector, label])

    def press(self, key):
        self._act("key", [{"type": kind, "value": KEYS[key]} for kind in ("keyDown", "keyUp")])

    def pdf(self):
        a4 = {"width": 21.0, "height": 29.7}
        printed = self._on_tab("browsingContext.print", page=a4, shrinkToFit=False)
        return base64.b64decode(printed["data"])

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._on_tab("input.performActions", actions=[source])

    def _on_tab(self, method, **params):
        return self._send(method, context=self.tab, **params)

    def _send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(PATIENCE)))["type"] == "event":
            self.logged.append(message["params"]["text"])
        assert message["type"] == "success", message["message"]
        return message["result"]


@contextmanager
def launched(name):
    """One of `NAMES`. If it is not installed, the test is skipped."""
    if name == "chromium":
        path = _program("chromium", "chromium-browser")
        with sync_playwright() as playwright:
            yield Chromium(playwright.chromium.launch(executable_path=path, args=QUIET))
    else:
        with _firefox() as address, connect(address, max_size=None, proxy=None) as socket:
            yield Firefox(socket)


@contextmanager
def _firefox():
    """The address of a new Firefox, which looks up no host."""
    command = [_program("firefox-esr", "firefox"), "--headless", "--remote-debugging-port=0"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in OFFLINE.items()]
        Path(profile, "user.js").write_text("\n".join(lines))
        announced, deadline = Path(profile, "WebDriverBiDiServer.json"), time.monotonic() + PATIENCE
        with subprocess.Popen([*command, "--no-remote", "--profile", profile]) as process:
            try:
                while not (announced.exists() and announced.stat().st_size):
                    assert process.poll() is None and time.monotonic() < deadline, "no Firefox"
                    time.sleep(0.1)
                yield "ws://{ws_host}:{ws_port}/session".format(**json.loads(announced.read_text()))
            finally:
                process.terminate()


def _program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"there is no {names[0]} on PATH")
