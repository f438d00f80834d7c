"""One server and one browser, through three scenarios and a user's own file."""

import http.client
import re
import shutil
import signal
import sys
from urllib.parse import urlsplit

import psutil
import pytest
from live_pages import QUIET, LivePage, serving
from playwright.sync_api import sync_playwright

import abm
from abm._io.page import show

OWN = '''"""<img src=x onerror=alert(1)> {{ 7 * 7 }}"""
import numpy as np
import abm

class Person(abm.Agent):
    skill: float

    @classmethod
    def draw(cls, random):
        return cls(random.skill.normal())

    def report(self, belief):
        return self.skill + belief.weights[0]

    def outcome(self, score):
        return self.skill

def scenario(limit: float = 2.0):
    return abm.Scenario(
        population=abm.Group(Person),
        policy=abm.Linear([1.0], features=["<b>skill"], low=0, high=limit),
        objective=lambda score, skill, rule: np.log(1.9 - rule.weights[0]) + score,
        agents=200,
    )
'''


@pytest.mark.skipif(sys.platform == "win32", reason="it sends Ctrl-C as a signal")
def test_a_visit(tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium on PATH")
    (tmp_path / "scenarios").mkdir()
    (tmp_path / "scenarios" / "own.py").write_text(OWN)
    with (
        (tmp_path / "errors").open("w") as errors,
        serving("fair_threshold", "--learner", "hand", errors=errors) as (process, address),
        sync_playwright() as playwright,
    ):
        live = LivePage(playwright.chromium.launch(executable_path=chromium, args=QUIET), address)
        it_listens_to_this_machine_alone(process, address)
        a_bound_and_a_rule_by_hand(live)
        a_capacity_and_its_settings(live)
        opting_out_without_features(live)
        a_file_of_ones_own_that_fails(live)
        live.page.set_viewport_size({"width": 360, "height": 700})
        assert live.page.locator(".abm-view").evaluate("it => it.scrollWidth") <= 360
        assert live.faults == []

        live.play_until(live.period() + 1)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
    assert (tmp_path / "errors").read_text().splitlines() == [
        "The live view is at that address. Ctrl-C ends it."
    ]


def it_listens_to_this_machine_alone(process, address):
    server = psutil.Process(process.pid)
    sockets = [it for each in (server, *server.children()) for it in each.net_connections()]
    port = urlsplit(address).port
    assert [tuple(it.laddr) for it in sockets if it.status == "LISTEN"] == [("127.0.0.1", port)]

    def status(path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            return response.status

    assert status("/readyz") == 200
    assert status("/readyz", Host="elsewhere.invalid") == 400
    assert status("/_solara/cdn/absent@1.0/absent.js") == 404
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    handshake["Sec-WebSocket-Key"] = "A" * 22 + "=="
    path = "/jupyter/api/kernels/1/channels?session_id=1"
    assert status(path, Origin="http://elsewhere.invalid", **handshake) == 403


def a_bound_and_a_rule_by_hand(live):
    # With the mark at 0, all the qualified pass, and so the gap is 0.
    live.shows(".bound", "It is to stay at 0.1 or less, and is now within that.")
    live.press("Step")
    live.shows(".period", "Period 2")
    live.type("mark", "1")
    live.shows(".period", "Period 3")
    live.shows(".bound", "outside by 0.")
    live.shows(".earned", "This period breaks the bound on gap.")
    live.shows(".optimum", "The best rule within the bounds earns 0.")
    live.press("Use the best rule")
    live.shows(".period", "Period 4")
    live.shows("figcaption >> nth=-1", re.compile(r"mark: (\S+) \(best \1\)"))
    live.press("Reset")
    live.shows(".period", "Period 1")


def a_capacity_and_its_settings(live):
    live.choose("Scenario", "admissions")
    live.shows("h1", "admissions")
    live.type("people a period", "2000")
    live.shows("figcaption >> nth=1", "All 2,000 people")
    live.choose("Rule set by", "retrain")
    live.shows(".abm-side", "A learner revises")
    live.press("Step")
    live.shows(".period", "Period 2")
    model = abm.Simulation(abm.load_scenario("admissions"), abm.Retrain(), agents=2000)
    model.run(2)
    live.shows(".earned", f"In period 2 the objective was {show(model.period.mean)}.")

    live.type("seats", "1.5")
    live.shows(".v-alert", "seats = 1.5 was refused")
    live.holds("seats", "0.3")
    live.press("Step")
    live.shows(".period", "Period 3")
    live.nudge("seats")
    live.shows(".abm-main", "There are seats for 31% of the agents")
    live.shows("tr >> nth=1", "31.0%")
    assert (live.period(), live.page.locator(".v-alert").count()) == (1, 0)
    live.choose("Up, and in the histogram", "score")
    live.shows("figure >> nth=1", "cutoff")


def opting_out_without_features(live):
    live.choose("Scenario", "marketplace")
    live.shows("table", "Opted out")
    live.shows("figure >> nth=0", "those who took part")
    live.play_until(3)
    live.press("❚❚")
    live.shows(".abm-mesa", "▶")


def a_file_of_ones_own_that_fails(live):
    live.choose("Scenario", "own")
    live.shows(".summary", "<img src=x onerror=alert(1)> {{ 7 * 7 }}")
    live.shows("figure >> nth=0", "reported <b>skill")
    live.choose("Rule set by", "you, by hand")
    live.type("<b>skill", "2")
    live.shows(".v-alert", "The run has stopped.")
    live.press("Step")  # which turns Mesa's buttons off
    live.page.wait_for_selector("button:disabled:has-text('Step')")
    live.type("<b>skill", "1")
    live.page.wait_for_selector(".v-alert", state="detached")
    live.press("Step")
    live.shows(".period", "Period 2")
    live.type("<b>skill", "2")
    live.shows(".v-alert", "The run has stopped.")
    live.press("Reset")
    live.holds("<b>skill", "1")
