"""Where the classes that released pickles name are now.

A pickle imports each class by the name of its module, so a module that has moved is found here.
A module that is still there goes on importing any class that has left it.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "certify.certificates": (),
    "certify.certificates.certificate": ("record.certificate",),
    "certify.certificates.claims": ("record.claims",),
    "certify.certificates.observed": ("record.observed",),
    "certify.checking": (),
    "certify.checking.settings": ("record.settings",),
    "certify.checking.tradeoff": ("record.parts",),
    "certify.errors": ("base.errors",),
    "certify.estimate": (),
    "certify.estimate.assumed_bounds": ("record.paper",),
    "certify.estimate.tails": ("record.paper",),
    "certify.estimate.volume": ("record.paper",),
    "certify.files.sample": ("files.rows",),
    "certify.maps": ("scoring.maps",),
    "certify.maps.custom": ("scoring.maps.custom",),
    "certify.maps.fourier": ("scoring.maps.fourier",),
    "certify.maps.nystroem": ("scoring.maps.nystroem",),
    "certify.maps.scaling": ("scoring.maps.scaling",),
    "certify.maps.sketch": ("scoring.maps.sketch",),
    "certify.parallel": ("base.workers",),
    "certify.records": ("record.parts",),
}
_RENAMED = {"Bound": "ClaimBound", "Counts": "Tally", "Sample": "Rows"}


class _MovedModules:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an ordinary one."""

    def exec_module(self, module: ModuleType) -> None:
        for home in _MOVED[module.__name__]:
            found = vars(import_module(f"certify.{home}"))
            vars(module).update(
                {key: item for key, item in found.items() if isinstance(item, type)}
            )
            vars(module).update({old: found[new] for old, new in _RENAMED.items() if new in found})


def install() -> None:
    sys.meta_path.append(_MovedModules())
