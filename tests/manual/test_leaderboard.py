import importlib.util
import math
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def board(tmp_path):
    """The script, writing to an empty folder."""
    spec = importlib.util.spec_from_file_location("board", ROOT / "benchmarks" / "leaderboard.py")
    board = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(board)
    board.SETTINGS, board.RESULTS, board.PAGE = (tmp_path / name for name in "srp")
    board.PAGE.write_text(f"above\n{board.BEGIN}\nstale\n{board.END}\nbelow\n")
    return board


def test_the_search_keeps_to_its_budget_and_finds_a_near_minimum(board):
    tried = []

    def cost(settings):
        tried.append(tuple(settings.values()))
        return math.log(settings["step"] / 4) ** 2 + math.log(settings["size"] * 4) ** 2

    assert board.search({"step": 1.0, "size": 1.0}, cost) == {"step": 4, "size": 0.25}
    assert len(set(tried)) == len(tried) == board.BUDGET


def test_intervals_are_students(board):
    assert board.figure(*board.interval([1, 2, 3])) == "2.0 ± 2.5"  # 4.303/√3


def test_redoing_one_learner_keeps_the_others_and_the_prose(board):
    board.SIZE, board.REPLICATES, board.BUDGET = (1000, 4), 2, 2
    board.main(["classification"], ["naive"])
    board.main(["classification"], ["rgd", "equilibrium"])
    page = board.PAGE.read_text(encoding="utf-8")
    assert page.startswith("above\n") and page.endswith("below\n")
    assert page.index("`rgd`") < page.index("`naive`")
    assert "stale" not in page and "equilibrium" not in page


def test_every_setting_that_is_listed_is_tuned_even_if_others_are_stored(board):
    board.SIZE, board.REPLICATES, board.TUNING_REPLICATES, board.BUDGET = (1000, 8), 2, 1, 3
    board.save(board.SETTINGS, {"marketplace": {"plug-in": {"perturbation": 0.5, "periods": 5}}})
    names = ["plug-in", "epochs", "wager-xu"]
    board.main(["marketplace"], names)
    tuned = board.read(board.SETTINGS)["marketplace"]
    assert [tuple(tuned[name]) for name in names] == [board.KNOBS[name] for name in names]
    assert tuned["plug-in"]["reach"] < 1  # or it would cut the pay to nothing


def test_a_diverging_learner_is_counted_and_ranked_last(board):
    board.SIZE, board.REPLICATES = (1000, 10), 2
    board.save(
        board.SETTINGS, {"classification": {"iterative": {"perturbation": 0.1, "step": 1e6}}}
    )
    board.main(["classification"], ["iterative", "naive"])
    page = board.PAGE.read_text(encoding="utf-8")
    assert page.index("`naive`") < page.index("`iterative` (2 of 2 failed)")


def test_the_page_shows_the_stored_results(board):
    results = board.read(ROOT / "benchmarks" / "leaderboard_results.json")
    page = (ROOT / "docs" / "leaderboard.md").read_text(encoding="utf-8")
    assert results and "\n".join(board.tables(results)) in page
