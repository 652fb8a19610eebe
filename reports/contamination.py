"""The contaminated-logs warning on real embeddings: python reports/contamination.py DATA.npz"""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from common import CREDIT, episode, load_embeddings, table, write_report

import certify

RATES, SHOTS, INTENTS, LEGACY = (0, 0.003, 0.01), 10, 15, 3_000


class Outcome(NamedTuple):
    warned: bool
    listed: int
    found: int
    planted: int
    recall: float
    recall_relabelled: float


def trial(support: Any, legacy: Any, planted: int, unseen: Any) -> Outcome:
    """The first `planted` legacy rows belong to the new class."""
    model = mended = certify.fit(support, legacy)
    listed = np.array(model.provenance.record.suspects, int)
    if len(found := listed[listed < planted]):
        mended = certify.fit(support, np.delete(legacy, found, axis=0))
    recalls = [float(each.fires(unseen).mean()) for each in (model, mended)]
    return Outcome(len(listed) > 0, len(listed), len(found), planted, *recalls)


def trials(rows: Any, labels: Any, label: str, rng: np.random.Generator) -> Iterator[Outcome]:
    support, new, legacy, _ = episode(rows, labels, label, SHOTS, rng)
    spare, unseen = np.split(new, [round(max(RATES) * LEGACY)])
    for planted in (round(rate * LEGACY) for rate in RATES):
        mixed = np.concatenate([spare[:planted], legacy[planted:LEGACY]])
        yield trial(support, mixed, planted, unseen)


def line(rate: float, seen: list[Outcome]) -> list[str]:
    mean, warned = Outcome(*np.mean(seen, axis=0)), [each for each in seen if each.warned]
    cells = [f"{rate:.1%}", f"{len(warned)} of {len(seen)}", f"{mean.recall:.3f}"]
    if not (rate and warned):
        return [*cells, "", "", ""]
    total = Outcome(*np.sum(warned, axis=0))
    shares = (f"{total.found / count:.2f}" for count in (total.listed, total.planted))
    return [*cells, f"{mean.recall_relabelled:.3f}", *shares]


def main(path: str) -> None:
    (rows, labels), rng = load_embeddings(path), np.random.default_rng(0)
    intents = rng.permutation(np.unique(labels)[1::2])[:INTENTS]
    found = zip(*(list(trials(rows, labels, label, rng)) for label in intents), strict=True)
    header = ["of the new class", "`fit` warns", "recall", "after removal", "precision", "coverage"]
    write_report(
        __file__,
        "# Legacy rows that hold the new class",
        "`python reports/contamination.py clinc150-minilm.npz`",
        f"Each of {INTENTS} random odd-numbered intents plays the new class, with {SHOTS} "
        "examples. The warning's constants were chosen on the even-numbered ones. `fit` gets no "
        f"optional flag, and {LEGACY:,} unlabelled rows of the other intents, of which some are "
        "replaced by rows of the new one. Recall is the mean on its other rows. Then the listed "
        "rows that truly belong to the class are removed, and it is fitted again.",
        table(header, map(line, RATES, found)),
        "Precision is the share of listed rows that belong to the class, and coverage the share of "
        "the planted rows that are listed. Both are over the episodes that warned.",
        CREDIT,
    )


if __name__ == "__main__":
    main(sys.argv[1])
