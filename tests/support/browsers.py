"""A page opened from its file in headless Chromium or Firefox, behind the same few verbs.

Playwright drives Chromium. It cannot drive a stock Firefox, so Selenium does that.
"""

import base64
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
NAMES = ["chromium", "firefox"]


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
    def __init__(self, driver):
        self.driver, self.errors = driver, []
        driver.script.add_javascript_error_handler(self.errors.append)

    @contextmanager
    def opened(self, path, width=1280):
        """The page must raise no error, and fit the screen."""
        # A window cannot be as narrow as a phone, but its viewport can.
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle, viewport={"width": width, "height": 800}
        )
        self.errors.clear()
        self.driver.get("about:blank")
        self.driver.get(Path(path).resolve().as_uri())
        yield self
        self.check(width)
        assert self.errors == []

    def run(self, function, argument=None):
        return self.driver.execute_script(f"return ({function})(arguments[0])", argument)

    def click(self, selector):
        self._in_sight(selector).click()

    def select(self, selector, label):
        from selenium.webdriver.support.select import Select

        Select(self._in_sight(selector)).select_by_visible_text(label)

    def press(self, key):
        from selenium.webdriver import ActionChains, Keys

        names = {"ArrowDown": "ARROW_DOWN", "ArrowUp": "ARROW_UP"}
        ActionChains(self.driver).send_keys(getattr(Keys, names.get(key, key.upper()))).perform()

    def pdf(self):
        from selenium.webdriver.common.print_page_options import PrintOptions

        options = PrintOptions()
        options.page_width, options.page_height, options.shrink_to_fit = 21.0, 29.7, False
        return base64.b64decode(self.driver.print_page(options))

    def _in_sight(self, selector):
        centre = "css => document.querySelector(css).scrollIntoView({block: 'center'})"
        self.run(centre, selector)
        return self.driver.find_element("css selector", selector)


@contextmanager
def launched(name):
    """One of `NAMES`. If it is not installed, the test is skipped."""
    if name == "chromium":
        from playwright.sync_api import sync_playwright

        path = _program("chromium", "chromium-browser")
        with sync_playwright() as playwright:
            yield Chromium(playwright.chromium.launch(executable_path=path, args=QUIET))
        return
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = _program("firefox", "firefox-esr"), True
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver"))) as driver:
        yield Firefox(driver)


def _program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"there is no {names[0]} on PATH")
