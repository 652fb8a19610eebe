"""Rechecks and drift: python reports/rechecks.py EMBEDDINGS.npz"""

import sys
from bisect import bisect_left

import numpy as np
from common import CREDIT, episode, load_embeddings, plain_fit, table, write_report
from msgspec.structs import replace

import certify
from certify.gate.judge import judge
from certify.jobs.check.assemble import stated_evidence
from certify.record.check import Tally

SHOTS, FRESH = 10, 5_000
LOOKS, ROWS_PER_LOOK, RUNS = 100, 500, 20_000


def recheck(model, rows, **options):
    return certify.check(model, legacy=rows, episodes=1, independent_rows=True, **options)


def drifted(model, rows, retention, rng):
    """Fresh draws from these rows, reweighted so that the true retention is as given."""
    fires = model.fires(rows)
    weights = np.where(fires, (1 - retention) / fires.sum(), retention / (~fires).sum())
    return rng.choice(rows, FRESH, p=weights)


def alarm_levels(certificate):
    """For each look, the fewest rows fired on at which `check` refutes retention."""

    def refuted(fired, trials):
        spared = trials - fired
        counts = Tally(successes=spared, trials=trials, upper_successes=spared, upper_trials=trials)
        observed = replace(certificate.observed, legacy=counts)
        evidence = stated_evidence(replace(certificate, observed=observed))
        return judge(evidence).retention.verdict == "refuted"

    sizes = range(ROWS_PER_LOOK, ROWS_PER_LOOK * LOOKS + 1, ROWS_PER_LOOK)
    return [
        bisect_left(range(n // 10), True, key=lambda fired, n=n: refuted(fired, n)) for n in sizes
    ]


def false_alarms(model, fresh, rng):
    """How often plain checks of a growing sample ever refute a retention that is just met."""
    fired = rng.binomial(ROWS_PER_LOOK, 0.01, (RUNS, LOOKS)).cumsum(axis=1)
    return (fired >= alarm_levels(recheck(model, fresh))).any(axis=1).mean()


def main(path):
    rows, labels = load_embeddings(path)
    edge, roomy, refuted = [], [], []
    for seed, label in enumerate(np.unique(labels)):
        rng = np.random.default_rng(seed)
        task = episode(rows, labels, label, SHOTS, rng)
        fresh, legacy = task.legacy[:FRESH], task.legacy[FRESH:]
        for results, headroom in ((roomy, FRESH), (edge, None)):
            model = plain_fit(task.support, legacy, recheck_rows=headroom)
            passed = recheck(model, fresh).retention.verdict == "certified"
            results.append((passed, model.fires(task.new).mean()))
        refuted.append(recheck(model, drifted(model, fresh, 0.98, rng)).verdict == "refuted")
    write_report(
        __file__,
        "# Rechecks and drift",
        f"`python reports/rechecks.py EMBEDDINGS.npz`. {CREDIT}",
        f"Each of {len(edge)} intents plays the new class, with {SHOTS} examples and the linear "
        f"kernel. The recheck is for a retention of 0.99, on {FRESH:,} legacy rows that `fit` did "
        "not see.",
        table(
            ["no drift", "rechecks that pass", "mean recall"],
            [
                (name, f"{np.mean(results, axis=0)[0]:.1%}", f"{np.mean(results, axis=0)[1]:.3f}")
                for name, results in (("θ at the edge", edge), (f"`--recheck-rows {FRESH}`", roomy))
            ],
        ),
        f"With those rows reweighted so that the true retention is 0.98, a recheck on {FRESH:,} "
        f"draws was refuted for {sum(refuted)} of {len(refuted)} intents ({np.mean(refuted):.1%}).",
        f"Plain checks that look {LOOKS} times, with {ROWS_PER_LOOK} more rows each time, refuted "
        f"a retention of exactly 0.99 in {false_alarms(model, fresh, rng):.1%} of {RUNS:,} runs of "
        "binomial counts, put to the verdict's own code. [error_rates.md](error_rates.md) has the "
        "same for `--monitor`, and its delay.",
    )


if __name__ == "__main__":
    main(sys.argv[1])
