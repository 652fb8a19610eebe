"""`export`: a patch as a file for other languages, tried before it is written."""

import os
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from certify.base.arrays import Flags, Floats, Labels
from certify.base.errors import InputError
from certify.files.atomic import replacing
from certify.models.held_rows import describe_export, rows_in_export
from certify.models.json_file import Served, fold
from certify.models.model import Model, ModelSource
from certify.models.stack import load_stack
from certify.record.parts import Record
from certify.report.terminal import Part, titled
from certify.scoring.decider import Batch, Patch, Stack

_FORMATS = {".onnx": "onnx", ".json": "json", ".sql": "sql"}
_BLOCK = 256
_SEGMENTS = 32  # for each patch, from a row on which it fires to one on which it does not
_HALVINGS = 44
_STEPS = np.concatenate([[0], *(sign * 2.0 ** -np.arange(6, 37, 6) for sign in (1, -1))])
_REACH = 3  # an export that verifies is within 3ε of this machine's score
_FAR = 2.0**-12  # far from θ, the cast may move a score by this share of the way there
_NO_MARGIN = 2.0**-20  # of D, in place of the margin that a kernel lacks at θ = 0 and at θ = D
_DIFFERS = (
    "The export answers otherwise than the model, by more than rounding allows, so it was not "
    "written. Upgrade onnxruntime if this is an ONNX file, or serve the model from Python."
)
_NEEDS_DIGITS = (
    "The model's decisions need more digits or more range than an export has: it takes float32 "
    "rows in ONNX and SQL, and folds the origin into a linear patch's threshold. Centre and "
    "scale the embeddings and fit again, or serve the model from Python."
)
_CAST_MOVES = (
    "This format takes float32 rows, and this model needs more digits: rounding a row moves its "
    "score by {moved:.2g}, where a certificate allows {allowed:.2g} for noise. The rows are far "
    "from zero for their spread, or a kernel's θ is almost 0. Centre the embeddings and fit "
    "again, or serve the model from Python."
)


class Export(Record, frozen=True, kw_only=True):
    """What `export` returns. The file's `winner` is an index into `labels`.

    The file was tried on `stored_rows` rows and on `near_rows` points beside θ, and its scores
    were within `largest_gap` of the model's. `rows_held` counts the embeddings in it, by kind.
    """

    path: str
    format: str
    size: int  # in bytes
    width: int
    needs_prediction: bool
    labels: tuple[str, ...]
    correctors: tuple[str, ...]  # each patch's digest
    rows_held: dict[str, int]
    privacy: str  # the same in words
    stored_rows: int
    near_rows: int
    largest_gap: float


def export(model: ModelSource | Sequence[ModelSource], output: str | os.PathLike[str]) -> Export:
    """Write a patch, or a stack of them, as `output`: .onnx, .json or .sql.

    The file is first run on the stored rows and on points beside θ, and is not written if it
    answers otherwise than the model. A UserWarning says so if it is known to hold any of your rows.

    >>> import json, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "patch.json")
    ...     result = export({"support": [[0, 1], [6, 7]], "kernel": "linear", "theta": 2}, path)
    ...     patch = json.loads(path.read_text())
    >>> patch["weights"], patch["threshold"], result.rows_held
    ([0.6, 0.8], 2.0, {})
    """
    result = write_export(model, output)
    if result.rows_held:
        warnings.warn(result.privacy, stacklevel=2)
    return result


def write_export(
    model: ModelSource | Sequence[ModelSource], path: str | os.PathLike[str]
) -> Export:
    name = _format_name(path)
    form, models = _format(name), load_stack(model)
    _require_exportable(models)
    with replacing(path) as file:  # first, so that a bad path is refused before the work
        content = form.write(models)
        trial = TrialRun(models, form.runner(content, models), form.TAKES)
        stored_rows, near_rows = trial.run()
        file.write(content)
    return Export(
        path=os.fspath(path),
        format=name,
        size=len(content),
        width=models[0].corrector.width,
        needs_prediction=any(each.when_predicted is not None for each in models),
        labels=tuple(label for each in models for label in each.outputs),
        correctors=tuple(each.digest for each in models),
        rows_held=rows_in_export([each.corrector for each in models]),
        privacy=describe_export([each.corrector for each in models]),
        stored_rows=stored_rows,
        near_rows=near_rows,
        largest_gap=trial.largest_gap,
    )


def export_differences(
    path: str | os.PathLike[str], models: Sequence[Model]
) -> Iterator[tuple[str, str]]:
    """Where the file differs from these models' own export, and how. Nothing in it is run."""
    form = _format(_format_name(path))
    _require_exportable(models)
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file. Give the one that `certify export` wrote.")
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    return form.differences(content, models)


def _format_name(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"{path} names no format of export. End it in .onnx, .json or .sql.")
    return _FORMATS[Path(path).suffix.lower()]


def _format(name: str) -> ModuleType:
    """A module with `write`, `runner`, `differences` and `TAKES`, the type of its rows."""
    try:
        return import_module(f"certify.models.{name}_file")
    except ImportError as error:
        raise InputError(
            f"An ONNX file needs the `onnx` extra ({error}). Install it with "
            '`pip install ".[onnx]"` in certify\'s source folder.'
        ) from error


def _require_exportable(models: Sequence[Model]) -> None:
    for model in models:
        name = model.name or "The model"
        if "custom_rows" in model.corrector.space.arrays:
            raise InputError(
                f"{name} uses a Python callable, which cannot be exported. Serve it from Python, "
                "or fit again with a built-in kernel."
            )
        if model.theta is None:
            raise InputError(
                f"{name} has no `theta`, so there is no decision to export. Calibrate one with "
                "`certify fit`, or save one in the file."
            )


@dataclass
class TrialRun:
    """An export must answer as its model does, on the stored rows and beside θ.

    `serve` runs the export on rows of `dtype` that all have one prediction.
    """

    models: Sequence[Model]
    serve: Callable[[Floats, str | None], Served]
    dtype: type
    largest_gap: float = 0.0  # between the export's score and the model's

    def run(self) -> tuple[int, int]:
        """How many stored rows and points were tried. Any difference raises InputError."""
        stored = self._count(_stored(self.models), evidence=True)
        points = [_near_theta(model) for model in self.models]
        near = self._count(points, evidence=False)
        for model, beside in zip(self.models, points, strict=True):
            self._try_cast(model.decider.clear(), np.concatenate([model.corrector.support, beside]))
        return stored, near

    def _try_cast(self, patch: Patch, exact: Floats) -> None:
        """A certificate may rest on float64 rows that the model does not store."""
        before, error = patch.corrector.enclose(exact)
        after, cast_error = patch.corrector.enclose(exact.astype(self.dtype))
        top = before.max(axis=1, keepdims=True)
        margin = patch.margin or _NO_MARGIN * patch.corrector.mean_norm
        allowed = np.maximum(margin, _FAR * np.maximum(np.abs(top - patch.theta), top - before))
        moved = np.abs(after - before)
        if (over := moved > allowed + error + cast_error).any():
            raise InputError(_CAST_MOVES.format(moved=moved[over].max(), allowed=margin))

    def _count(self, runs: Iterable[Floats], *, evidence: bool) -> int:
        count = 0
        for rows in runs:
            count += len(rows)
            for start in range(0, len(rows), _BLOCK):
                self._compare(rows[start : start + _BLOCK], evidence)
        return count

    def _compare(self, exact: Floats, evidence: bool) -> None:
        with np.errstate(over="ignore"):
            rows: Floats = exact.astype(self.dtype)
        if not np.isfinite(rows).all():
            raise InputError(_NEEDS_DIGITS)
        stack = Stack(tuple(model.decider for model in self.models)).clear()
        patch_of = np.repeat(range(len(self.models)), [len(p.outputs) for p in stack.patches])
        found = zip(*(_enclose(patch, rows) for patch in stack.patches), strict=True)
        tops, allowed, in_doubt, exposed = map(np.column_stack, found)
        for prediction in _predictions(self.models):
            given = Labels(np.zeros(len(rows), np.int32), (prediction,)) if prediction else None
            served, own = self.serve(rows, prediction), stack.decide(Batch(rows, given))
            at = np.arange(len(rows)), patch_of[served.winner]
            gaps = np.abs(served.score - tops[at])
            differs = (served.winner != own.answers) | (served.fires != (own.answers >= 0))
            if (differs & ~in_doubt.any(axis=1)).any() or not (gaps <= allowed[at]).all():
                raise InputError(_DIFFERS)
            self.largest_gap = max(self.largest_gap, float(gaps.max()))
            if evidence:  # what a certificate counts as certain must be so for the export too
                counted = (
                    own if exact.itemsize <= rows.itemsize else stack.decide(Batch(exact, given))
                )
                if exposed.any() or (counted.settled & (served.winner != counted.answers)).any():
                    raise InputError(_NEEDS_DIGITS)


def _stored(models: Sequence[Model]) -> Iterator[Floats]:
    for model in models:
        yield from (model.corrector.support, model.corrector.origin)
        for rows in filter(None, (model.legacy, model.new)):
            yield from rows.blocks()


def _near_theta(model: Model) -> Floats:
    """Points on each side of θ, and ever nearer to it, by bisection."""
    corrector, theta, rng = model.corrector, model.decider.theta, np.random.default_rng(0)
    known = np.concatenate([corrector.support[:200], corrector.origin[:200]])
    # A model may store no row on one side of θ, so rows are also shaken, flipped and stretched.
    drawn = known[rng.integers(len(known), size=50)]
    shaken = drawn + known.std() * rng.normal(size=drawn.shape)
    made_up = [factor * rows for factor in (-1, 0.5, 1, 4) for rows in (drawn, shaken)]
    try:
        above = corrector.score(pool := np.concatenate([known, *made_up])) >= theta
    except InputError:  # the kernel overflows on a made-up row
        above = corrector.score(pool := known) >= theta
    if above.all() or not above.any():
        return pool[:0]
    start, end = (rng.choice(pool[side], _SEGMENTS) for side in (above, ~above))
    end += 2.0**-20 * np.abs(end).max() * rng.normal(size=end.shape)  # to miss the row of zeros
    along = np.zeros((_SEGMENTS, 1))
    for halving in range(1, _HALVINGS):
        further = along + 2.0**-halving
        fires = corrector.score(start + further * (end - start)) >= theta
        along[fires] = further[fires]
    return np.concatenate([start + (along + step) * (end - start) for step in _STEPS])


def _enclose(patch: Patch, rows: Floats) -> tuple[Floats, Floats, Flags, Flags]:
    """Each row's score; how far an export's may be from it; whether that leaves its answer in
    doubt; and whether it could cross θ although a certificate takes its side as certain.
    """
    scores, errors = patch.corrector.enclose(rows)
    top, error = scores.max(axis=1), errors.max(axis=1)
    allowed = _REACH * error
    if folded := fold(patch.corrector, patch.theta):
        allowed += folded.error(rows).max(axis=1)
    gap = np.abs(top - patch.theta)
    tied = (scores >= (top - 2 * allowed)[:, None]).sum(axis=1) > 1
    in_doubt = (gap <= allowed) | (tied & (top >= patch.theta))
    return top, allowed, in_doubt, (patch.margin + 2 * error < gap) & (gap <= allowed)


def _predictions(models: Sequence[Model]) -> Sequence[str | None]:
    """Each prediction that an error patch mends, and one that none does."""
    mended = sorted({model.when_predicted for model in models if model.when_predicted})
    return [*mended, "".join(mended) + " and another"] if mended else [None]


def screen(result: Export, models: Sequence[str]) -> Iterator[Part]:
    digests = " ".join(digest[:12] for digest in result.correctors)
    yield titled("Wrote", f"{result.path}: {result.size / 1000:,.1f} kB, corrector {digests}")
    if result.format == "onnx":
        takes = f"embedding (N × {result.width}, float32)"
        yield titled("Takes", takes + " and prediction (N, string)" * result.needs_prediction)
        winners = ", ".join(
            f"{at} = {label or 'new class'}" for at, label in enumerate(result.labels)
        )
        yield titled("Gives", f"fires, score and winner (−1 = none, {winners})")
    if result.format == "sql":
        columns = (
            f"id, embedding (vector({result.width}))" + ", prediction" * result.needs_prediction
        )
        yield titled("Takes", f"a PostgreSQL table or view named messages, with {columns}")
        yield titled("Gives", "id, winner and label, for each row on which the patch fires")
    yield titled(
        "Tried",
        f"{'its numbers, without a database, ' * (result.format == 'sql')}"
        f"on {result.stored_rows:,} stored rows and {result.near_rows:,} points beside θ: no "
        f"certain decision differs, and no score by more than {result.largest_gap:.2g}",
    )
    yield titled("Privacy", result.privacy, colour="yellow" * bool(result.rows_held))
    command = ["certify", "verify", "CERTIFICATE", *models, "--export", result.path]
    yield titled("Next", shlex.join(command))
