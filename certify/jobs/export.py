"""`export`: a patch as a file for other languages, tried before it is written."""

import os
import warnings
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from certify.base.errors import InputError
from certify.files.atomic import replacing
from certify.models.export.trial import TrialRun
from certify.models.held_rows import describe_export, rows_in_export
from certify.models.model import Model
from certify.models.model_keys import ModelSource
from certify.models.stack import load_stack
from certify.record.export import Export

_FORMATS = {".onnx": "onnx", ".json": "json"}


def export(model: ModelSource | Sequence[ModelSource], output: str | os.PathLike[str]) -> Export:
    """Write a patch, or a stack of them, as `output`: an .onnx graph, or .json weights.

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
        tried = TrialRun(models, form.runner(content), form.TAKES).run()
        file.write(content)
    return Export(
        path=os.fspath(path),
        format=name,
        size=len(content),
        width=models[0].corrector.width,
        needs_prediction=any(each.when_predicted is not None for each in models),
        labels=tuple(label for each in models for label in each.decider.outputs),
        correctors=tuple(each.digest for each in models),
        rows_held=rows_in_export(models),
        privacy=describe_export(models),
        **tried._asdict(),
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
        raise InputError(f"{path} names no format of export. End it in .onnx or .json.")
    return _FORMATS[Path(path).suffix.lower()]


def _format(name: str) -> ModuleType:
    """A module with `write`, `runner`, `differences` and `TAKES`, the type of its rows."""
    try:
        return import_module(f"certify.models.export.{name}_file")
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
