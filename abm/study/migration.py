"""Reading the `state.json` of format 1, in which one wave at most could wait.

The waves' own files are read as they are. The state that `auto` stored then is not used: it is
worked out again from the waves, by today's learner.
"""

from typing import Any


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """The same record in today's format."""
    assignments: list[dict[str, Any]] = []
    steps: list[dict[str, Any]] = []
    learning: dict[str, Any] = {}
    cutoff = None

    def step(**results: Any) -> None:
        steps.append(
            {"assignments": len(assignments), "learning": learning, "results": {}} | results
        )

    for wave in old["waves"]:
        number, learner = wave["wave"], wave["learner"]
        if wave["assignment"]:
            step()
            assignments.append(wave["assignment"] | {"expected_cutoff": cutoff})
            step(results={number: None})
        else:  # the files of imported results hold their offers too
            step(results={number: None})
            made = {name: wave[name] for name in ("wave", "people", "files")}
            made |= {"learner": learner["name"], "expected_cutoff": cutoff}
            assignments.append(made | {"imported": True, "foreign": True})
        resumed = learning.get("learner") == learner
        learning = {
            "learner": learner,
            "origin": learning.get("origin" if resumed else "rule"),
            "lessons": [*(learning["lessons"] if resumed else ()), (number, True)],
            "state": None if learner["name"] == "auto" else f"{wave['files']}.json",
            "rule": wave["next_rule"],
            "completed": list(range(1, number + 1)),
        }
        cutoff = wave["cutoff"]
    if old["waiting"]:
        step()
        assignments.append(old["waiting"] | {"expected_cutoff": cutoff})
    kept = {name: old[name] for name in ("baseline", "fixed", "waves", "evaluations", "undone")}
    return kept | {"assignments": assignments, "steps": steps, "learning": learning}
