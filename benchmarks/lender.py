"""Whole studies of a lender whose applicants overstate their income, judged against the truth.

Eight waves of 5,000 arrive without a roster. A wave's applications are known when it ends, and its
outcomes two waves later. There are at most eight arms, and approvals must stay at 60% or more.

Run: python benchmarks/lender.py [--quick] [--studies 200] [--from-best | --flat]

No gain is possible `--from-best`, the best rule within the constraint; nor in a world that
is `--flat`, where every loan just breaks even. With `--no-applications`, nothing of a wave is known
until its outcomes are.

With `--keep FOLDER` each study's figures are stored, so that a later run with more studies does
only the new ones. `--time-offers` times an offer on arrival instead.
"""

import argparse
import functools
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import abm

FEATURES = ["income", "history", "own"]
OFFERS = ["offer_intercept", *(f"offer_{name}" for name in FEATURES)]
START = np.array([-0.1, 1.2, 1.0, 0.5])
LEAST_APPROVALS, OWNERS, COST_SD, LATE = 0.6, 0.4, 0.5, 2
BREAK_EVEN = 0.75
NOT_OF_THE_DESIGN = ("studies", "seed", "quick", "keep", "time_offers")
PROFIT = "def profit(approved, repaid):\n    return approved * (4 * repaid - 3)\n"


def repayment_chance(income, history, own):
    return special.expit(1 + 1.2 * income + history + 0.5 * own)


def applicants(random, offers, flat=False):
    """The lender's records of people with these `offers`. Somebody who falls short claims just
    enough income to be approved, if the squared claim times their cost is under 1."""
    count, rule = len(offers), offers[OFFERS].to_numpy().T
    income, history = random.normal(size=(2, count))
    own, cost = random.random(count) < OWNERS, random.lognormal(0, COST_SD, count)
    repaid = random.random(count) < (BREAK_EVEN if flat else repayment_chance(income, history, own))
    score = rule[0] + rule[1] * income + rule[2] * history + rule[3] * own
    claim = np.where(score < 0, (1e-6 - score) / rule[1], 0)
    approved = cost * claim**2 < 1
    return offers[["id", "wave"]].assign(
        income=income + claim * approved,
        history=history,
        own=1.0 * own,
        treatment=1 * approved,
        repaid=np.where(approved, repaid, np.nan),
    )


@functools.cache
def grid():
    """Quasi-random people, with their shares and what a loan to each earns."""
    income, history = np.tile(special.ndtri(stats.qmc.Sobol(2, rng=0).random(2**13)).T, 2)
    own = np.repeat([0.0, 1.0], 2**13)
    shares = np.where(own, OWNERS, 1 - OWNERS) / 2**13
    features = np.array([np.ones_like(own), income, history, own])
    return features, shares, 4 * repayment_chance(income, history, own) - 3


def truth(rule, flat=False):
    """A rule's profit an applicant, and its approvals. The cost is integrated out exactly."""
    features, shares, worth = grid()
    short = np.maximum(-(np.asarray(rule) @ features), 1e-12)
    approved = special.ndtr(2 * np.log(abs(rule[1]) / short + 1e-300) / COST_SD)
    return 0.0 if flat else shares @ (approved * worth), shares @ approved


def true_gradient(rule, flat):
    steps = 1e-3 * np.eye(4)
    return np.array([truth(rule + h, flat)[0] - truth(rule - h, flat)[0] for h in steps]) / 2e-3


@functools.cache
def best_rule():
    """Within the constraint. Only a rule's direction matters, so the weight of history stays 1."""

    def rule(free):
        return np.insert(free, 2, 1.0)

    enough = {"type": "ineq", "fun": lambda free: truth(rule(free))[1] - LEAST_APPROVALS}
    found = optimize.minimize(
        lambda free: -truth(rule(free))[0], np.delete(START, 2), constraints=enough, tol=1e-9
    )
    return rule(found.x)


def begin(folder, seed=0, start=START, arms=8, **settings):
    (folder / "loans.py").write_text(PROFIT)
    return abm.Study.init(
        folder / "study",
        features=FEATURES,
        outcome="repaid",
        objective=f"{folder}/loans.py:profit",
        start=start,
        threshold=0,
        arms=arms,
        constraints=[f"approvals >= {LEAST_APPROVALS}"],
        seed=seed,
        **settings,
    )


def run_study(folder, seed, start, options):
    """The study once every outcome is in; and its verdict after each file of results."""
    names = ("arms", "waves", "max_step", "max_offer")
    study = begin(folder, seed, start, **{name: getattr(options, name) for name in names})
    random, records, verdicts = np.random.default_rng(seed), [], []
    for wave in range(1, options.waves + LATE + 1):
        news = []
        if wave <= options.waves:
            study.assign()
            ids = pd.DataFrame({"id": [f"{wave}-{n}" for n in range(options.people)]})
            records.append(applicants(random, study.offers(ids), options.flat))
            news += [records[-1].assign(repaid=np.nan)] * options.applications
        if wave > LATE:
            news.append(records[wave - LATE - 1])
        if news:
            study.update(pd.concat(news), final=None if options.applications else True)
            verdicts.append(study.verdict())
    return study, verdicts


def judge(study, verdicts, start, flat):
    """How one study did."""
    waves, before = {w.wave: w for w in study.history.waves}, truth(start, flat)[0]
    gains, approvals, excess, reversed_ = {}, [], [], False
    for number, wave in waves.items():
        people = np.array([arm["people"] for arm in wave.arms])
        profits, rates = np.transpose([truth(arm["rule"], flat) for arm in wave.arms])
        tried = people * [arm["arm"] != "control" for arm in wave.arms]
        gains[number] = tried @ profits / tried.sum() - before
        approvals.append(people @ rates / people.sum())
        seen, error = wave.statistics["approvals"]
        excess.append((LEAST_APPROVALS - seen) / error)
        reversed_ |= any(min(arm["rule"][1:]) <= 0 for arm in wave.arms)
    tables = [w.table().assign(truth=true_gradient(w.rule, flat)) for w in waves.values()]
    slopes = pd.concat(tables).dropna(subset="gradient")
    slopes["covered"] = slopes["truth"].between(slopes["gradient_low"], slopes["gradient_high"])
    slopes["plain"] = (slopes["gradient"] - slopes["truth"]).abs() < 1.96 * slopes["gradient_se"]
    given = [each for each in verdicts if each.finding != "untested"]
    true_gains = [truth(each.rule, flat)[0] - before for each in given]
    covered = [v.low <= it <= v.high for v, it in zip(given, true_gains, strict=True)]
    realised = [each.realised for each in given if each.realised.finding != "untested"]
    earned = [sum(share * gains[n] for n, share in each.weights.items()) for each in realised]
    held = [v.low <= it <= v.high for v, it in zip(realised, earned, strict=True)]
    profit, final_approvals = truth(study.rule.to_numpy(), flat)
    gain, last = profit - before, verdicts[-1]
    return {
        "gain": gain,
        "final approvals": final_approvals,
        "lowest approvals": min(approvals),
        "breach, in standard errors": max(excess),
        "arms": max(len(wave.arms) for wave in waves.values()),
        "reversed a sign": reversed_,
        "claimed a gain": any(each.finding == "better" for each in given),
        "gain covered at every look": all(covered) if covered else np.nan,
        "realised gain covered at every look": all(held) if held else np.nan,
        "last verdict's error": last.gain - gain,
        "last verdict's half-width": (last.high - last.low) / 2,
        "realised gain": earned[-1] if earned else np.nan,
    }, slopes


def one_study(seed, start, options):
    """What `judge` finds."""
    with tempfile.TemporaryDirectory() as folder:
        study, verdicts = run_study(Path(folder), seed, start, options)
        if options.quick:
            path = [*(wave.rule for wave in study.history.waves), study.rule.to_numpy()]
            print(*("{:.3f} at {:.0%}".format(*truth(rule)) for rule in path), sep=", ")
        return judge(study, verdicts, start, options.flat)


def kept_study(seed, start, options):
    """As `one_study`, from the folder `keep` if it is there."""
    design = {name: it for name, it in vars(options).items() if name not in NOT_OF_THE_DESIGN}
    path = options.keep / ("-".join(map(str, [*design.values(), seed])) + ".json")
    if not path.exists():
        row, slopes = one_study(seed, start, options)
        options.keep.mkdir(exist_ok=True)
        path.write_text(json.dumps([row, slopes.reset_index().to_dict("list")], default=float))
    row, slopes = json.loads(path.read_text())
    return row, pd.DataFrame(slopes)


def time_offers(count=20_000):
    with tempfile.TemporaryDirectory() as folder:
        recent = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=FEATURES)
        study = begin(Path(folder), baseline=recent)
        study.assign()
        seconds = []
        for person in range(count):
            began = time.perf_counter()
            study.offer(f"applicant-{person}")
            seconds.append(time.perf_counter() - began)
    median, most = 1e3 * np.quantile(seconds[1:], [0.5, 0.999])
    print(f"The first offer took {1e3 * seconds[0]:.0f} ms. Of the next {count - 1:,}, the median")
    print(f"took {median:.3f} ms, and 99.9% took at most {most:.3f} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=20)
    parser.add_argument("--quick", action="store_true", help="four studies, each with its path")
    parser.add_argument("--from-best", action="store_true")
    parser.add_argument("--flat", action="store_true")
    parser.add_argument("--applications", action=argparse.BooleanOptionalAction, default=True)
    for name, default in {"seed": 0, "people": 5_000, "waves": 8, "arms": 8}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name in ("--max-step", "--max-offer"):
        parser.add_argument(name, type=float)
    parser.add_argument("--keep", type=Path, help="a folder for each study's figures")
    parser.add_argument("--time-offers", action="store_true")
    options = parser.parse_args()
    if options.time_offers:
        return time_offers()
    start = best_rule() if options.from_best else START
    possible = truth(best_rule(), options.flat)[0] - truth(start, options.flat)[0]
    print(f"The best rule gains {possible:.4f} an applicant.")

    seeds = range(options.seed, options.seed + (4 if options.quick else options.studies))
    find = kept_study if options.keep else one_study
    rows, slopes = zip(*(find(seed, start, options) for seed in seeds), strict=True)
    table = pd.DataFrame(rows).astype(float)
    print(table.agg(["min", "median", "mean", "max", "count"]).T.round(3).to_string())
    if possible:
        print(f"The median study gains {table['gain'].median() / possible:.0%} of what it could.")
        print(f"{(table['gain'] < 0).sum()} of {len(table)} end below their start.")
    print("How often a wave's interval holds the true gradient, and gradient ± 1.96 errors alone:")
    by_parameter = pd.concat(slopes).groupby("parameter", sort=False)
    print(by_parameter[["covered", "plain"]].mean().round(3).assign(waves=by_parameter.size()))


if __name__ == "__main__":
    main()
