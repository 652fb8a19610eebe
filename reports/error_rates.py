"""Each design's error rate against exact truth: python reports/error_rates.py EMBEDDINGS.npz..."""

import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
from common import load_embeddings, plain_fit, table, write_report
from scipy.stats import binom, norm

import certify
from certify.files.copies import KnownRows, copy_radius, originals, sketches
from certify.gate.alarms import alarm, worst_window
from certify.gate.designs import Independent, Monitored
from certify.record.check import Tally

RUNS, STREAMS, LOOKS, ROWS_PER_LOOK = 200, 1_000, 100, 500
ETA = Fraction(1, 20)
AXIS = {"support": [[5.0, 0.0]], "kernel": "linear", "theta": 3.0}  # its score is the first feature
EXAMPLES = np.array([[5.0, 0.0]])


def check(model, **options):
    return certify.check(model, episodes=1, **options)


def share(trial, runs=RUNS):
    """The share of runs in which each of a trial's events happened."""
    rng = np.random.default_rng(0)
    return [f"{rate:.1%}" for rate in np.atleast_1d(np.mean([trial(rng) for _ in range(runs)], 0))]


def draw(rng, count, sizes=None):
    """Rows in the plane, and their groups. A random group's random row is standard normal."""
    if sizes is None:
        return rng.normal(size=(count, 2)), None
    shared = rng.normal(size=(count, 2))
    groups = np.repeat(np.arange(count), sizes(rng, shared[:, 0]))
    return 0.95**0.5 * shared[groups] + 0.05**0.5 * rng.normal(size=(len(groups), 2)), groups


def ten_each(rng, heights):
    return np.full(len(heights), 10)


def very_unequal(rng, heights):
    """A heavy tail of sizes up to 600, and groups that score high are three times as large."""
    return np.minimum(rng.zipf(1.8, len(heights)), 200) * np.where(heights > 0, 3, 1)


def line(model):
    """A linear corrector fires where ⟨unit, x⟩ is at least the level."""
    offset, *ends = model.score([[0, 0], [1, 0], [0, 1]])
    return np.array(ends) - offset, model.theta - offset


def fixed_corrector(role, true_rate, count, sizes=None, named=True):
    def trial(rng):
        rows, groups = draw(rng, count, sizes)
        rows[:, 0] += 3 + norm.ppf(true_rate) * (1 if role == "new" else -1)
        found = check(AXIS, **{role: rows, f"{role}_groups": groups if named else None})
        verdict = (found.recall if role == "new" else found.retention).verdict
        return verdict == "certified", verdict == "refuted"

    return trial


def calibrated(count, sizes=None, named=True):
    def trial(rng):
        rows, groups = draw(rng, count, sizes)
        model = plain_fit(EXAMPLES, rows, legacy_groups=groups if named else None)
        passed = check(model).retention.verdict == "certified"
        return passed and norm.cdf(line(model)[1]) < 0.99, passed

    return trial


def designs():
    kinds = (
        ("independent rows", None, True),
        ("groups of 10", ten_each, True),
        ("very unequal groups", very_unequal, True),
        ("groups of 10, not named", ten_each, False),
    )
    for name, sizes, named in kinds:
        runs = RUNS if named else RUNS // 4
        for claim, role, count, rates in (
            ("recall", "new", 60, (0.7999, 0.8001, 0.95)),
            ("retention", "legacy", 1_000, (0.98999, 0.99001, 0.998)),
        ):
            short, enough, good = (fixed_corrector(role, r, count, sizes, named) for r in rates)
            cells = share(short, runs)[0], share(enough, runs)[1], share(good, RUNS // 4)[0]
            yield name, claim, *cells
        wrong, passed = share(calibrated(1_000, sizes, named), runs)
        yield name, "retention, θ calibrated by `fit`", wrong, "", passed


def exact_rates():
    """The counted rows are binomial in every sound design, so its errors can be summed too."""
    found = []
    for count, required in ((60, 0.8), (1_000, 0.99)):
        hits = np.arange(count - 60, count + 1)
        tallies = (
            Tally(successes=h, trials=count, upper_successes=h, upper_trials=count)
            for h in hits.tolist()
        )
        lower, upper, *_ = np.array([Independent().interval(each, ETA) for each in tallies]).T
        chances = binom.pmf(hits, count, required)
        found += [chances[lower >= required].sum(), chances[upper < required].sum()]
    return (
        "A measured rate can pass 5% by chance. With the truth at the requirement, summing the "
        "gate's verdict over every count gives the exact rates for independent rows and for named "
        "groups: recall is wrongly passed in {:.1%} and wrongly refuted in {:.1%}, and retention "
        "in {:.1%} and {:.1%}."
    ).format(*found)


def whole_verdict(rng):
    """A fifth of the new class lies where θ should be, so nearly every θ misses a requirement."""
    centres = np.array([[2.33, 0.0], [8.0, 0.0]])
    new = centres[(rng.random(14) > 0.201).astype(int)] + 0.005 * rng.normal(size=(14, 2))
    model = plain_fit(EXAMPLES, rng.normal(size=(600, 2)), new=new)
    unit, level = line(model)
    recall = norm.cdf((centres @ unit - level) / 0.005) @ [0.201, 0.799]
    found = check(model, independent_rows=True)
    return found.verdict == "certified" and (recall < 0.8 or norm.cdf(level) < 0.99)


def alarms(spared):
    return alarm(worst_window(spared, 0.99), 0.99, ETA / 2).raised


def worth_a_proof(spared):
    """A window with a likelihood ratio under 1,000 is far from an alarm, and proofs are slow."""
    window = worst_window(spared, 0.99)
    rate = window.successes / window.trials
    misses = window.trials - window.successes
    return rate < 0.99 and misses * np.log((1 - rate) / 0.01) - window.trials * (0.99 - rate) > 5


def monitored():
    design, sizes = Monitored(0.99), ROWS_PER_LOOK * np.arange(1, LOOKS + 1)

    def healthy(rng):
        spared = rng.random(sizes[-1]) < 0.99
        hits = spared.cumsum()[sizes - 1]
        gaps = (hits - 0.99 * sizes) / np.sqrt(0.0099 * sizes)
        ends = [  # within two standard errors, no bound is near the requirement
            design.interval(Tally(successes=h, trials=n, upper_successes=h, upper_trials=n), ETA)
            for h, n in zip(
                hits[abs(gaps) > 2].tolist(), sizes[abs(gaps) > 2].tolist(), strict=True
            )
        ]
        raised = any(worth_a_proof(spared[:n]) and alarms(spared[:n]) for n in sizes)
        return any(e.lower >= 0.99 for e in ends), any(e.upper < 0.99 for e in ends), raised

    def delay(rng):
        spared = rng.random(55_000) < np.repeat([0.995, 0.95], [50_000, 5_000])
        looks = (n for n in range(50_050, 55_001, 50) if worth_a_proof(spared[:n]))
        return next((n - 50_000 for n in looks if alarms(spared[:n])), np.inf)

    rng = np.random.default_rng(0)
    delays = np.array([delay(rng) for _ in range(STREAMS)])
    passes, refutes, false_alarms = share(healthy, STREAMS)
    return table(
        ("", "measured", "allowed"),
        [
            ("Retention exactly 0.99: the average ever passes", passes, "5%"),
            ("… or is ever refuted", refutes, "5%"),
            ("… or an alarm is ever raised", false_alarms, "2.5%"),
            (
                "0.995 for 50,000 rows, then 0.95: median rows to the alarm",
                f"{np.median(delays):.0f}",
                "",
            ),
            ("… alarms within 1,000 rows", f"{(delays <= 1_000).mean():.1%}", ""),
        ],
    )


def copies(path):
    rows = load_embeddings(path)[0]
    points, rng = sketches(rows), np.random.default_rng(0)
    known, first = KnownRows(points, copy_radius(points)), originals(points, copy_radius(points))
    kinds = {
        "noise of 10⁻⁷": rows + 1e-7 * rng.normal(size=rows.shape),
        "noise of 10⁻⁴": rows + 1e-4 * rng.normal(size=rows.shape),
        "six decimals": rows.round(6),
        "three decimals": rows.round(3),
        "bfloat16": (rows.view(np.uint32) & 0xFFFF0000).view(np.float32),
    }
    found = {
        f"Copies found: {name}": f"{(known.find(sketches(copy)) >= 0).mean():.2%}"
        for name, copy in kinds.items()
    }
    merged = np.linalg.norm(rows - rows[first], axis=1) > 1e-5
    return found | {"Different rows taken for copies": f"{merged.sum()} of {len(rows):,}"}


def by_file(study, paths):
    found = [study(path) for path in paths]
    rows = [(name.strip(), *(each[name] for each in found)) for name in found[0]]
    return table(("", *(Path(path).stem for path in paths)), rows)


def main(paths):
    write_report(
        __file__,
        "# Error rates against exact truth",
        "`python reports/error_rates.py EMBEDDINGS.npz...`. The confidence is 95%, and 80% recall "
        "and 99% retention are required. Rows are normal in the plane and the corrector is linear, "
        "so every true rate is known exactly.",
        "## One claim",
        f"Each error rate is from {RUNS:,} runs of `check`, so its standard error is about 1.5 "
        f"points; the last column, and the rows whose groups are not named, are from {RUNS // 4} "
        "runs. A run has 60 new or 1,000 legacy draws, which are rows or groups. A group's rows "
        "have a correlation of 0.95. The unequal groups have from 1 to 600 rows, and those that "
        "score high are larger. For the two errors the truth lies just on the wrong side of the "
        "requirement, and at most 5% is allowed. A good corrector has 95% recall or 99.8% "
        "retention, or is whatever `fit` gave. Groups that are not named pass only where they "
        "raise no [doubt](doubts.md). A doubt lifts no refutation, so such rows are still refuted "
        "wrongly too often, with the doubt in the headline.",
        table(
            ("design", "claim", "wrongly passed", "wrongly refuted", "a good one passes"), designs()
        ),
        exact_rates(),
        "## The whole verdict",
        "When `fit` sets θ, the two claims' errors add, so they share η. With 600 legacy rows, "
        "14 held-out rows, "
        "and 20.1% of the new class just where θ should be, "
        f"**{share(whole_verdict, 2 * RUNS)[0]}** of {2 * RUNS:,} runs were certified wrongly. The "
        "certificate allows 5%.",
        "## A monitor",
        f"{STREAMS:,} streams of outcomes are put to the gate's own code. The healthy ones are "
        f"looked at {LOOKS} times, with {ROWS_PER_LOOK} more rows each time, and the falling ones "
        "every 50 rows.",
        monitored(),
        "## Inexact copies",
        "Data: all-MiniLM-L6-v2 embeddings of Banking77 (Casanueva et al., 2020, CC BY 4.0; "
        "collected and labelled by PolyAI) and of CLINC150 (Larson et al., 2019, CC BY 3.0; "
        "written and labelled by that study's crowd workers).",
        "Every row of each set is copied. Rows less than 10⁻⁵ apart are not called different: "
        "their texts differ only in case or spacing, which the encoder ignores.",
        by_file(copies, paths),
    )


if __name__ == "__main__":
    main(sys.argv[1:])
