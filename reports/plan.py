"""Does following `certify plan` pass as often as it says? Usage: plan.py EMBEDDINGS.npz"""

import sys

import numpy as np
from common import CREDIT, episode, load_embeddings, table, write_report

from certify.base.workers import Workers
from certify.jobs.plan import Goal, plan_from_model
from certify.models.model_keys import load
from certify.rates.sample_size import chance_to_pass
from certify.record.settings import Settings

INTENTS, SHOTS, PILOT, ORIGIN, LEGACY = 50, 10, 40, 1000, 9000
SETTINGS = Settings(
    min_recall=0.8, min_retention=0.99, confidence=0.95, accept=("iid",), episodes=0, seed=0
)
GOAL = Goal(SETTINGS, chance=0.9)


def trial(data, pilot: int) -> tuple[float, float, float, float, float]:
    """The advised rows, their chance and the recall on unseen rows, and the curve at SHOTS."""
    keys = {
        "kernel": "linear",
        "support": data.support,
        "origin": data.legacy[:ORIGIN],
        "legacy": data.legacy[-LEGACY:],
        "legacy_labels": data.legacy_labels[-LEGACY:],
    }
    model = load(keys | ({"new": data.new[:pilot]} if pilot else {}))
    plan = plan_from_model(GOAL, model, Workers(1))
    outlook = plan.recall.outlook
    recall = float(np.mean(model.score(data.new[PILOT:]) >= plan.theta))
    chance = chance_to_pass(recall, 0.8, outlook.rows, GOAL.eta) if outlook.rows else np.nan
    point = next(point for point in plan.shots.curve if point.shots == SHOTS)
    return outlook.rows or np.nan, chance, recall, point.recall, point.recall_low


def summary(name: str, trials: list) -> list[str]:
    rows, chance, recall, median, low = np.array(trials).T
    return [
        name,
        f"{np.isfinite(rows).sum()} of {len(rows)}",
        f"{np.nanmedian(rows):.0f}",
        f"{np.nanmean(chance):.0%}",
        f"{np.median(np.abs(median - recall)):.3f}",
        f"{np.mean(recall >= low):.0%}",
    ]


def main(path: str) -> None:
    rows, labels = load_embeddings(path)
    rng = np.random.default_rng(0)
    trials: dict[int, list] = {0: [], PILOT: []}
    for label in rng.choice(np.unique(labels), INTENTS, replace=False):
        data = episode(rows, labels, label, SHOTS, rng)
        for pilot, found in trials.items():
            found.append(trial(data, pilot))
    header = ["pilot rows", "given a number of rows", "median rows", "mean chance of passing"]
    header += ["curve's median error", "recall reached the curve's 90% level"]
    write_report(
        __file__,
        "# Following the plan",
        "    python reports/plan.py EMBEDDINGS.npz",
        f"Each of {INTENTS} random intents is the new class, with {SHOTS} shots, a linear kernel, "
        f"{ORIGIN:,} origin rows and θ calibrated to 0.99 retention on {LEGACY:,} legacy rows. "
        "`plan` is asked for a 90% chance of certifying recall ≥ 0.80. Without pilot rows its "
        "learning curve comes from the legacy classes, and with them from the intent's own rows. "
        "The recall on 100 rows that it never saw stands for the truth, and gives the chance of "
        "passing on the advised number of rows. The last two columns compare that recall with "
        f"the curve at {SHOTS} shots.",
        table(header, [summary(str(pilot), found) for pilot, found in trials.items()]),
        f"With {INTENTS} intents, a share near 90% has a standard error of about 4 points.",
        CREDIT,
    )


if __name__ == "__main__":
    main(sys.argv[1])
