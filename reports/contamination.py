"""The contaminated-logs warning on real embeddings: python reports/contamination.py DATA.npz"""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from common import CREDIT, episode, hardware, load_embeddings, plain_fit, table, write_report
from sklearn.datasets import load_digits

from certify.models.model import Model
from certify.training.contamination import find_suspects

RATES = (0, 0.001, 0.003, 0.01)
LOG_ROWS, SAMPLED_ROWS = 8_000, 5_000


class Outcome(NamedTuple):
    warned: bool
    warned_on_a_sample: bool
    listed: int
    found: int
    planted: int
    recall: float
    recall_relabelled: float


def trial(support: Any, log: Any, planted: int, unseen: Any, options: dict[str, Any]) -> Outcome:
    """The first `planted` rows of the log belong to the new class."""
    model = mended = plain_fit(support, log, **options)
    assert model.provenance is not None
    listed = np.array(model.provenance.record.suspects, int)
    if len(found := listed[listed < planted]):
        mended = plain_fit(support, np.delete(log, found, axis=0), **options)
    recalls = [float(each.fires(unseen).mean()) for each in (model, mended)]
    return Outcome(len(listed) > 0, warns(model, log), len(listed), len(found), planted, *recalls)


def warns(model: Model, log: Any) -> bool:
    """As `check` decides on a log that `fit` has not seen: from a sample of its rows."""
    scores = model.score(log)
    at = np.random.default_rng(0).permutation(len(log))[:SAMPLED_ROWS]
    return len(find_suspects(model.corrector, scores, log[at], scores[at], 0.99)) > 0


def study(
    data: Any, classes: Iterable[Any], shots: int, rates: Iterable[float], **options: Any
) -> dict[float, list[Outcome]]:
    rng = np.random.default_rng(shots)
    outcomes: dict[float, list[Outcome]] = {rate: [] for rate in rates}
    for label in classes:
        support, new, legacy, _ = episode(*data, label, shots, rng)
        size = min(LOG_ROWS, len(legacy))
        spare, unseen = np.split(new, [round(max(RATES) * size)])
        for rate, seen in outcomes.items():
            planted = round(rate * size)
            log = np.concatenate([spare[:planted], legacy[planted:size]])
            seen.append(trial(support, log, planted, unseen, options))
    return outcomes


def lines(name: str, outcomes: dict[float, list[Outcome]]) -> Iterator[list[str]]:
    for rate, seen in outcomes.items():
        mean = Outcome(*np.mean(seen, axis=0))
        warned = [each for each in seen if each.warned]
        export = ["", ""]
        if rate and warned:
            total = Outcome(*np.sum(warned, axis=0))
            export = [f"{total.found / total.listed:.2f}", f"{total.found / total.planted:.2f}"]
        yield [
            *(name, f"{rate:.1%}", f"{mean.warned:.0%}", f"{mean.warned_on_a_sample:.0%}", *export),
            *(f"{mean.recall:.3f}", f"{mean.recall_relabelled:.3f}" if rate else ""),
        ]


def milliseconds(data: Any, label: str, planted: int) -> float:
    """For 10,000,000 scores, made by repeating a log's, with the Gaussian kernel."""
    support, new, legacy, _ = episode(*data, label, 10, np.random.default_rng(0))
    log = np.concatenate([new[:planted], legacy[planted:SAMPLED_ROWS]])
    model = plain_fit(support, log, kernel="gaussian")
    scores = model.score(log).astype(np.float32)
    many, times = np.resize(scores, 10_000_000), []
    for _ in range(3):
        start = time.process_time()
        find_suspects(model.corrector, many, log, scores, 0.99)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def main(path: str) -> None:
    data, digits = load_embeddings(path), load_digits(return_X_y=True)
    intents, ends = np.unique(data[1])[1::2], (0, 0.01)
    studies = {
        "intents, k = 10": study(data, intents, 10, RATES),
        "intents, k = 1": study(data, intents, 1, ends),
        "intents, k = 3": study(data, intents, 3, ends),
        "intents, k = 30": study(data, intents, 30, ends),
        "intents, k = 10, whitened": study(data, intents[::3], 10, ends, whiten=True),
        "intents, k = 10, Gaussian": study(data, intents[::3], 10, ends, kernel="gaussian"),
        "digits, k = 10": study(digits, [*range(10)] * 10, 10, RATES),
        "digits, k = 10, Gaussian": study(digits, [*range(10)] * 5, 10, ends, kernel="gaussian"),
    }
    clean = [milliseconds(data, label, 0) for label in intents[::8]]
    dirty = [milliseconds(data, label, 50) for label in intents[::24]]
    header = ["case", "contamination", "`fit` warns", "`check` warns on a new log"]
    header += ["precision", "coverage", "recall", "recall after relabelling"]
    write_report(
        __file__,
        "# Contaminated logs",
        "`python reports/contamination.py clinc150-minilm.npz`",
        f"One class plays the new one, with k examples. The log is {LOG_ROWS:,} unlabelled rows of "
        "the other classes (for the digits, all of them: about 1,620), some replaced by rows of "
        "the new class. `fit` runs at 99% retention, with the linear kernel unless stated. Recall "
        "is the mean over episodes, on rows of the class that are in neither the support nor the "
        "log. Relabelling removes the listed rows that truly belong to the class, and fits again.",
        "The warning's constants were chosen on the 75 intents at even places in alphabetical "
        "order, on the digits and on Gaussian clouds. The intents here are the other 75, one "
        "episode each (every third, for the whitened and Gaussian cases). The digits have 100 "
        "episodes (Gaussian: 50), and are a sanity check, not a held-out test.",
        table(header, [line for name, seen in studies.items() for line in lines(name, seen)]),
        "Precision is the share of listed rows that belong to the class, and coverage the share of "
        "the class's rows in the log that are listed; both are over the episodes that warned.",
        f"On 10,000,000 scores the test took at most {max(clean):.0f} ms of CPU over {len(clean)} "
        f"clean logs, and at most {max(dirty):.0f} ms over {len(dirty)} with 1% contamination "
        f"({hardware()}).",
        CREDIT + " The digits are UCI's (Alpaydin and Kaynak, CC BY 4.0).",
    )


if __name__ == "__main__":
    main(sys.argv[1])
