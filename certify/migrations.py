"""Pickles. A new one holds a stored file's bytes, and an old one is read through stand-ins.

Pickles of formats 1 and 2 name the inner classes of their day. A name that is gone resolves to
an inert stand-in, which only keeps the state that it is given. The public object is then read
anew from the arrays or fields in that state, so inner classes may move, merge or go. A class that
keeps both its module and its name must still take its old state; otherwise, rename it.
"""

import io
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_RECORDS = "ClassParameters ModelSummary Parameter Parameters Simulation"
_CLAIMS = "Alarm Approximation Claim ClassRetention NetGain WorstClass"
_OBSERVED = "Disagreements Observed Repairs"
_NAMED = {  # by module; those of format 1 come first
    "certificates.certificate": "Certificate Change Histogram Plots",
    "certificates.claims": _CLAIMS,
    "certificates.observed": f"{_OBSERVED} Counts",
    "checking.settings": "Settings",
    "checking.tradeoff": "TradePoint",
    "errors": "InputError",
    "estimate.assumed_bounds": "Assumptions Direction Side",
    "estimate.tails": "Tail",
    "estimate.volume": "VolumeReading",
    "files.sample": "Sample",
    "files.values": "Labels",
    "maps": "MappedSpace",
    "maps.custom": "CustomKernel CustomMap",
    "maps.fourier": "Waves",
    "maps.nystroem": "KernelFeatures",
    "maps.scaling": "Scale",
    "maps.sketch": "TensorSketch",
    "parallel": "Workers",
    "records": f"{_RECORDS} Bound",
    "transfer.bound": "Transfer",
    "base.labels": "Labels",
    "base.workers": "Workers",
    "estimator": "_Patch",
    "files.archive": "Archive _MemberShard",
    "files.cells": "Cells SourceRead",
    "files.columns": "Columns",
    "files.rows": "Missed Rows",
    "files.shards": "HeldShard",
    "models.model": "Declared DeclaredSet Model",
    "models.provenance": "Calibration Candidate FitRecord Provenance",
    "record.audit": "Audit AuditClaim AuditCounts AuditedPatch LabelsNeeded LogColumns LogSummary "
    "Look Prefix WrongRow",
    "record.certificate": "Certificate Change Histogram Plots",
    "record.claims": _CLAIMS,
    "record.fit": "Calibration Candidate Expected FitRecord Taught",
    "record.observed": f"{_OBSERVED} Grouping Tally Window",
    "record.paper": "Assumptions Declared DeclaredSet Direction Side Tail VolumeReading",
    "record.parts": f"{_RECORDS} ClaimBound Source TradePoint",
    "record.settings": "Settings",
    "record.transfer": "Transfer",
    "scoring.corrector": "Corrector",
    "scoring.kernels": "Cosine Gaussian Laplacian Linear Polynomial",
    "scoring.maps": "MappedSpace",
    "scoring.maps.custom": "CustomKernel CustomMap",
    "scoring.maps.fourier": "Waves",
    "scoring.maps.nystroem": "KernelFeatures",
    "scoring.maps.scaling": "Scale",
    "scoring.maps.sketch": "TensorSketch",
    "scoring.projection": "ExplicitProjection KernelProjection",
    "scoring.rivals": "Contrast Remoteness Rivals Sphere",
    "scoring.roundoff": "Rounded",
    "scoring.space": "Affine Space UnitLength",
}
_MODULES = {f"certify.{name}" for path in _NAMED for name in (path, path.rsplit(".", 1)[0])}


def _public(name: str) -> Any:
    return getattr(import_module("certify"), name)


def restore_model(npz: bytes, custom: Any, about: dict[str, Any]) -> Any:
    """New pickles name this function, so it never moves. `about` is what no file stores."""
    import numpy as np

    with np.load(io.BytesIO(npz)) as arrays:
        return _model(dict(arrays), custom, about)


def restore_certificate(kind: str, text: bytes) -> Any:
    """The same for the JSON of a `Certificate` or an `Audit`."""
    import msgspec

    return msgspec.json.decode(text, type=_public(kind))


def _model(arrays: dict[str, Any], custom: Any, about: dict[str, Any]) -> Any:
    from dataclasses import replace

    return replace(_public("load")(arrays, custom=custom), **about)


def _read(kind: Any, old: Any) -> Any:
    import msgspec

    return msgspec.convert(msgspec.to_builtins(old, enc_hook=vars), kind)


class StandIn:
    """It takes the place of an object, a struct (by keyword) or a named tuple (by position)."""

    def __new__(cls, *items: Any, **fields: Any) -> Any:
        if items:
            return items
        vars(self := super().__new__(cls)).update(fields)
        return self


def rebuilt_model(state: dict[str, Any]) -> Any:
    """The `Model` of an old pickle. Its `arrays` hold every key but the evidence rows."""
    arrays, warnings = dict(state["arrays"]), state["warnings"]
    for key in ("legacy", "new"):
        try:
            arrays |= _evidence(key, vars(state[key])) if state[key] is not None else {}
        except (OSError, KeyError) as error:  # a server may have the pickle without that file
            warnings += (f"The `{key}` rows stayed in a file that cannot be read ({error}).",)
    space = vars(vars(state["corrector"])["space"])
    functions = (vars(part).get("function") for part in (space["kernel"], *space["steps"]))
    about = {"name": state["name"], "warnings": warnings, "notes": state["notes"]}
    return _model(arrays, next(filter(callable, functions), None), about)


def _evidence(key: str, sample: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    shard = vars(sample["shards"][0])  # a model's rows are in one array, or in its own file
    if "rows" in shard:
        arrays = {key: shard["rows"]}
    else:
        with np.load(vars(shard["archive"])["_location"]) as archive:
            arrays = {key: archive[shard["key"]]}
    for column in ("labels", "predictions"):
        if sample[column] is not None:
            labels = vars(sample[column])
            arrays[f"{key}_{column}"] = np.array(labels["names"])[labels["codes"]]
    return arrays | ({} if sample.get("groups") is None else {f"{key}_groups": sample["groups"]})


def _released(module: str, name: str) -> Callable[..., Any]:
    if name not in _NAMED.get(module.removeprefix("certify."), "").split():
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if name in ("Audit", "Certificate"):
        return lambda **fields: _read(_public(name), fields)
    return _public(name) if name in _public("__all__") else StandIn


class _ReleasedModules:
    """Imports each of those modules, or an empty one, and lets it answer for its old names."""

    def __init__(self, loader: Any = None) -> None:
        self.loader = loader

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:  # gone, or an emptied folder
            spec = ModuleSpec(name, None, is_package=True)
        spec.loader = _ReleasedModules(spec.loader)  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an ordinary one."""

    def exec_module(self, module: Any) -> None:
        if self.loader is not None:
            module.__loader__ = module.__spec__.loader = self.loader
            self.loader.exec_module(module)
        if any(name.startswith(f"{module.__name__}.") for name in _MODULES):
            vars(module).setdefault("__path__", [])  # it was a package
        vars(module).setdefault("__getattr__", partial(_released, module.__name__))


def install() -> None:
    sys.meta_path.insert(0, _ReleasedModules())
