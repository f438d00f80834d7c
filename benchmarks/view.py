"""How long a step of 5,000 agents takes to show in the live view: from the click on Step until the
browser has painted the new period. It needs Chromium on PATH, and a quiet machine.

    python benchmarks/view.py [SCENARIO ...]
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from abm.scenario.file import BUNDLED

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from live_pages import QUIET, LivePage, serving

AGENTS, STEPS, TARGET = 5_000, 20, 500

TIMED_STEP = """async () => {
    const period = () => document.querySelector(".period").textContent;
    const frame = () => new Promise(requestAnimationFrame);
    const step = [...document.querySelectorAll("button")].find(it => it.innerText == "STEP");
    const before = period(), began = performance.now();
    step.click();
    while (period() == before) await frame();
    await frame();  // which begins once the one with the new period is painted
    return performance.now() - began;
}"""


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main(names: list[str]) -> None:
    print(f"Milliseconds a step, over {STEPS} steps. The target is {TARGET}.")
    print(f"{'':16}{'while solving':>16}{'solved':>16}{'CPU time, solved':>20}")
    print(f"{'scenario':16}" + f"{'median':>8}{'worst':>8}" * 2 + f"{'server':>10}{'browser':>10}")
    with serving(names[0]) as (process, address), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        live = LivePage(browser, address)
        for name in names:
            if name != names[0]:
                live.choose("Scenario", name)
                live.shows("h1", name)
            live.type("people a period", str(AGENTS))
            live.shows(".abm-main", f"All {AGENTS:,} people")
            solving = []
            while len(solving) < STEPS and live.page.get_by_text("being worked out").count():
                solving.append(live.page.evaluate(TIMED_STEP))
            live.page.wait_for_selector("text=being worked out", state="detached")

            everything = psutil.Process().children(recursive=True)
            sides = [psutil.Process(process.pid)], [it for it in everything if "chrom" in it.name()]
            before = [cpu_seconds(side) for side in sides]
            solved = [live.page.evaluate(TIMED_STEP) for _ in range(STEPS)]
            used = 1000 * (np.array([cpu_seconds(side) for side in sides]) - before) / STEPS
            times = (f(it or [np.nan]) for it in (solving, solved) for f in (np.median, np.max))
            cells = [*(f"{time:8.0f}" for time in times), *(f"{time:10.0f}" for time in used)]
            print(f"{name:16}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or sorted(path.stem for path in BUNDLED.glob("*.py")))
