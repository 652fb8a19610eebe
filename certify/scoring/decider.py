"""Where a change fires and what it answers there: the one rule behind serving and certifying."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, Labels, has_label
from certify.base.errors import InputError
from certify.scoring.corrector import Corrector

_NOISE = 2.0**-12


class Batch(NamedTuple):
    rows: Floats
    predictions: Labels | None = None  # the answers without the change, where they are known


class Decision(NamedTuple):
    """One entry for each row. A row is in doubt if another machine might decide otherwise."""

    sure: Flags  # it fires beyond doubt
    possible: Flags  # it may fire
    settled: Flags  # its answer, or that there is none, is beyond doubt
    answers: Integers  # on this machine: an index into the decider's `outputs`, or −1
    scores: Floats  # upper bounds on the last patch's scores


class Decider(Protocol):
    @property
    def outputs(self) -> tuple[str, ...]:
        """The answers that it can give. A new class without a name is ""."""

    def decide(self, batch: Batch) -> Decision: ...


@dataclass(frozen=True, eq=False)
class Patch:
    """A corrector at a threshold. An error patch fires only on the answer `when_predicted`.

    A score within `margin` of θ is in doubt, like one within rounding error of it.
    """

    corrector: Corrector
    theta: float
    outputs: tuple[str, ...] = ("",)
    when_predicted: str | None = None
    margin: float = 0.0

    def decide(self, batch: Batch, unsettled: Flags | None = None) -> Decision:
        """`unsettled` marks the rows whose `predictions` are themselves in doubt."""
        low, high = self.corrector.bracket_near(batch.rows, self.theta, self.margin)
        sure, possible = low >= self.theta + self.margin, high >= self.theta - self.margin
        settled, answers = sure == possible, sure.astype(np.int32) - 1
        close = np.flatnonzero(possible & (~settled | (self.corrector.classes > 1)))
        if len(close):
            scores, error = self.corrector.enclose(batch.rows[close])
            answers[close] = self._winners(scores)
            rivals = scores + 2 * error + 2 * self.margin >= (scores - 2 * error).max(
                1, keepdims=True
            )
            settled[close] &= rivals.sum(axis=1) == 1
        if self.when_predicted is None:
            return Decision(sure, possible, settled, answers, high)
        applies = self._applies(batch)
        doubtful = possible & (False if unsettled is None else unsettled)
        sure, possible = sure & applies & ~doubtful, (possible & applies) | doubtful
        return Decision(sure, possible, sure == possible, np.where(applies, answers, -1), high)

    def clear(self) -> "Patch":
        """The same patch, with every score in doubt that encoder noise could take across θ."""
        return replace(self, margin=noise_margin(self.corrector, self.theta))

    def serve(self, batch: Batch) -> Integers:
        """The `answers` alone, from scores in float64."""
        answers = self._winners(self.corrector.enclose(batch.rows)[0])
        if self.when_predicted is None:
            return answers
        return np.where(self._applies(batch), answers, -1)

    def _winners(self, scores: Floats) -> Integers:
        return np.where(scores.max(axis=1) >= self.theta, scores.argmax(axis=1), -1)

    def _applies(self, batch: Batch) -> Flags:
        if batch.predictions is None:
            raise InputError(
                f"This patch fires only where the classifier predicts {self.when_predicted!r}. "
                "Pass the classifier's predictions too."
            )
        return has_label(batch.predictions, self.when_predicted)


@dataclass(frozen=True, eq=False)
class Stack:
    """Patches in the order of deployment. Each sees the answers so far, and may override them."""

    patches: tuple[Patch, ...]

    @property
    def outputs(self) -> tuple[str, ...]:
        """Those of each patch in turn, so a name may occur twice."""
        return tuple(name for patch in self.patches for name in patch.outputs)

    def decide(self, batch: Batch) -> Decision:
        if len(self.patches) == 1:
            return self.patches[0].decide(batch)
        none = np.zeros(len(batch.rows), bool)
        found, first = Decision(none, none, ~none, np.full(len(none), -1), np.empty(0)), 0
        for patch in self.patches:
            so_far = self.answered(batch, found.answers) if patch.when_predicted else batch
            own = patch.decide(so_far, ~found.settled)
            found = Decision(
                found.sure | own.sure,
                found.possible | own.possible,
                np.where(own.possible, own.settled, found.settled),
                np.where(own.answers >= 0, own.answers + first, found.answers),
                own.scores,
            )
            first += len(patch.outputs)
        return found

    def clear(self) -> "Stack":
        return Stack(tuple(patch.clear() for patch in self.patches))

    def exact(self) -> "Stack":
        return Stack(tuple(replace(patch, margin=0.0) for patch in self.patches))

    def answered(self, batch: Batch, answers: Integers) -> Batch:
        """The batch as a later patch sees it, once these `answers` have been given."""
        if batch.predictions is None or answers.max(initial=-1) < 0:
            return batch
        names, codes = np.unique([*self.outputs, *batch.predictions.names], return_inverse=True)
        at = np.where(answers >= 0, answers, batch.predictions.codes + len(self.outputs))
        return Batch(batch.rows, Labels(codes[at].astype(np.int32), tuple(names.tolist())))


def noise_margin(corrector: Corrector, theta: float) -> float:
    """How far encoding a row again is taken to move a score near θ (docs/proofs/noise.md).

    The scale of the scores is the way from θ to the examples' mean score.
    """
    reach = abs(corrector.level - theta)
    if corrector.space.explicit:
        return _NOISE * max(reach, corrector.level / 256)
    return _NOISE * min(reach, abs(theta))  # a narrow kernel's scores fade to 0, as does the noise


def clear_above(corrector: Corrector, level: float) -> float:
    """A θ that leaves scores up to `level` alone, noise and all. It rises with `level`."""
    return float(np.nextafter(level + 2 * noise_margin(corrector, level), np.inf))
