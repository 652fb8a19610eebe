"""The feature space: what the user asks of it, and how it is learned from the rows set aside."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.files.values import as_integer
from certify.models.space_keys import kernel_named, kernel_parameters, space_of
from certify.record.fit import Candidate
from certify.scoring import rivals
from certify.scoring.custom import PROBE_ROWS
from certify.scoring.fields import Fields, require_features
from certify.scoring.kernels import KERNELS, MEDIAN_ROWS, NORMS, Kernel, read_degree
from certify.scoring.maps import MAPS, approximated_by
from certify.training import auto, steps

_TAUGHT_GAMMA = 2.0  # of `contrast`: weights of both signs need a wider kernel than a mean does


@dataclass(frozen=True)
class SpaceOptions:
    """The flags of `fit` that shape the feature space. Names are stored in their canonical form.

    `kernel` is a name or a callable(X, Y). `map` is a name, a callable(X), or a fitted
    RBFSampler, PolynomialCountSketch or Nystroem.

    >>> SpaceOptions(kernel="RBF", sigma=2).kernel
    'gaussian'
    """

    kernel: Any = "auto"
    sigma: float | None = None
    gamma: float | None = None
    norm: str | None = None
    degree: int | None = None
    coef0: float | None = None
    whiten: bool = False
    scale: bool = False
    map: Any = None
    features: int | None = None

    def __post_init__(self) -> None:
        for name, value in _canonical(vars(self)).items():
            object.__setattr__(self, name, value)
        if self.map_name == "fitted":
            self._check_fitted_map()
        else:
            self._check_parameters()
            self._check_map()

    @property
    def kernel_name(self) -> str:
        return "custom" if callable(self.kernel) else self.kernel

    @property
    def map_name(self) -> str | None:
        if self.map is None or isinstance(self.map, str):
            return self.map
        return "custom" if callable(self.map) else "fitted"

    @property
    def parameters(self) -> dict[str, Any]:
        """The kernel's parameters that were given."""
        return {k: v for k, v in vars(self).items() if k in kernel_parameters() and v is not None}

    @property
    def learns_from_rows(self) -> bool:
        """Whether the space gets better with many legacy rows to learn from."""
        return self.whiten or self.kernel_name in ("auto", *rivals.KERNELS)

    def _check_parameters(self) -> None:
        for key in self.parameters:
            if key not in KERNELS.get(self.kernel_name, Kernel).parameters:
                takers = " or ".join(k.name for k in KERNELS.values() if key in k.parameters)
                raise InputError(
                    f"--{key} has no meaning with --kernel {self.kernel_name}. "
                    f"Leave it out, or use --kernel {takers}."
                )
        if self.sigma is not None and self.gamma is not None:
            raise InputError("--sigma and --gamma both set the bandwidth. Give only one.")

    def _check_map(self) -> None:
        if self.map_name == self.kernel_name == "custom":
            raise InputError("The kernel and the map are both callables. Join them into one.")
        if self.map_name not in MAPS:
            if self.features is not None:
                raise InputError(
                    f"--features is the size of a map. Give --map {'|'.join(MAPS)} too."
                )
        elif self.kernel_name not in (*(kernels := approximated_by(self.map)), "auto"):
            raise InputError(
                f"--map {self.map} does not approximate --kernel {self.kernel_name}. "
                f"Use --kernel {' or '.join(kernels)}, or leave --map out."
            )

    def _check_fitted_map(self) -> None:
        others = [*self.parameters, *(k for k in ("whiten", "scale", "features") if vars(self)[k])]
        if others:
            raise InputError(
                f"A fitted map has its own settings and takes raw rows, so `{others[0]}` cannot "
                "apply. Leave it out, or give the map by name and let certify fit it."
            )


def _canonical(options: dict[str, Any]) -> dict[str, Any]:
    given = {f"--{key}": value for key, value in options.items() if value is not None}
    fields = Fields(given, given)
    for flag in ("whiten", "scale"):
        if not isinstance(options[flag], bool | np.bool_):
            raise InputError(f"`{flag}` is {options[flag]!r}. Give True or False.")
    canonical: dict[str, Any] = {
        "sigma": fields.positive("--sigma"),
        "gamma": fields.positive("--gamma"),
        "norm": fields.choice("--norm", NORMS),
        "degree": read_degree(fields, "--degree"),
        "coef0": fields.positive("--coef0", zero=True),
    }
    if not callable(options["kernel"]):
        canonical["kernel"] = kernel_named(fields, "--kernel", "auto") or "auto"
    if not (callable(options["map"]) or hasattr(options["map"], "transform")):
        canonical["map"] = fields.choice("--map", MAPS)
    if options["features"] is not None:
        count = as_integer(options["features"], "--features")
        canonical["features"] = require_features("--features", count)
    return canonical


class Learned(NamedTuple):
    """`arrays` and `custom` are what `space_keys.read_space` takes.

    `saw_legacy` says that legacy rows beyond the reference may have shaped the space.
    """

    arrays: dict[str, Any]
    custom: Any = None
    saw_support: bool = False
    saw_legacy: bool = False
    candidates: tuple[Candidate, ...] = ()
    warnings: tuple[str, ...] = ()
    origin: bool = True  # whether the corrector takes origin rows
    centres: Floats | None = None  # for a taught patch: they stand for the reference rows


def learn_space(
    options: SpaceOptions,
    support: Floats,
    groups: Integers | None,
    reference: Floats,
    reference_labels: Integers | None,
    origin: Floats,
    retention: float,
    seed: int,
    *,
    label_names: tuple[str, ...] = (),
    taught: bool = False,
) -> Learned:
    """The space that the options ask for.

    The caller ensures that `reference` is in random order, holds `origin`, and shares no row
    with those that calibrate or measure the corrector. `label_names` spell the codes in
    `reference_labels`. A space that is to be `taught` has centres in place of an origin.
    """
    width, raw = support.shape[1], reference.astype(np.float64)
    groups = np.zeros(len(support), np.int32) if groups is None else groups
    examples: Floats = support.astype(np.float64)
    rows: Floats = raw
    learned, narrowing, members = _from_user(options, examples, origin), 1.0, None
    if options.map_name == "custom":
        embed = space_of(learned.arrays | {"kernel": "linear"}, width, options.map).embed
        examples, rows = embed(examples), embed(rows)
    if options.kernel_name == "auto" and options.map_name != "fitted":
        tried = auto.candidates(rows, options.scale, options.whiten, options.map_name)
        tried = auto.for_teaching(tried, rows) if taught else tried
        choice = auto.choose(tried, examples, groups, rows, reference_labels, retention, seed)
        kernel, narrowing, scale, whiten, _ = choice.setting
        options = replace(options, kernel=kernel, scale=scale, whiten=whiten)
        learned = learned._replace(
            saw_support=learned.saw_support or choice.saw_support,
            candidates=choice.candidates,
            warnings=choice.warnings,
            origin=choice.setting.takes_origin,
        )
    if options.map_name != "fitted":
        name, kind = options.kernel_name, KERNELS.get(options.kernel_name, Kernel)
        arrays: dict[str, Any] = steps.preparation_arrays(
            rows, scale=options.scale, whiten=options.whiten
        )
        prepare = space_of(arrays | {"kernel": "linear"}, examples.shape[1]).embed
        if name in rivals.KERNELS:
            found, members = steps.legacy_centres(
                name, prepare(rows), reference_labels, label_names, whitened=options.whiten
            )
            wider = {"gamma": _TAUGHT_GAMMA} if taught and "gamma" in found else {}
            arrays, learned = found | wider | arrays, learned._replace(origin=False)
        elif "gamma" in kind.parameters and options.sigma is None and options.gamma is None:
            gamma, saw_support = _gamma(options, prepare(examples), prepare(rows[:MEDIAN_ROWS]))
            arrays["gamma"] = narrowing * gamma
            learned = learned._replace(saw_support=learned.saw_support or saw_support)
        elif name == "linear" and taught and len(rows) and not arrays:
            # Weights give no intercept, so the rows are centred.
            arrays = {"scale_shift": rows.mean(axis=0), "scale_factors": np.ones(rows.shape[1])}
        arrays = learned.arrays | {"kernel": name, **kind.defaults, **arrays, **options.parameters}
        learned = _with_map(
            learned._replace(arrays=arrays), options, examples, groups, origin, seed
        )
    if not taught:
        return learned
    # A space's own centres are used again, since two clusterings could differ by a single row.
    if members is None and steps.spreads(raw).any():
        members = steps.legacy_centres("contrast", raw, reference_labels).members
    return learned._replace(origin=False, centres=steps.stand_ins(raw, members or []))


def _from_user(options: SpaceOptions, support: Floats, origin: Floats) -> Learned:
    """The keys of the user's own kernel or map, if there is one."""
    if options.map_name == "fitted":
        return _from_fitted(options, support.shape[1])
    probe = np.concatenate([support[:PROBE_ROWS], origin[:PROBE_ROWS]], dtype=np.float64)
    if options.map_name == "custom":
        # Nothing shows which rows a callable map was trained on.
        return Learned({"map": "custom", "custom_rows": probe}, options.map, True, True)
    if options.kernel_name == "custom":
        return Learned({"custom_rows": probe}, options.kernel)
    return Learned({})


def _with_map(
    learned: Learned,
    options: SpaceOptions,
    support: Floats,
    groups: Integers,
    origin: Floats,
    seed: int,
) -> Learned:
    if options.map_name not in MAPS:
        return learned
    space = space_of(learned.arrays, support.shape[1])
    if options.map_name == "nystroem":
        landmarks = steps.choose_landmarks(support, groups, origin, options.features, seed)
        arrays = steps.nystroem_arrays(space.kernel, space.embed(landmarks))
        return learned._replace(arrays=learned.arrays | arrays, saw_support=True)
    arrays = steps.random_map_arrays(space.kernel, support.shape[1], options.features, seed)
    # The map's keys give the bandwidth as γ.
    kept = {key: value for key, value in learned.arrays.items() if key != "sigma"}
    return learned._replace(arrays=kept | arrays)


def _from_fitted(options: SpaceOptions, width: int) -> Learned:
    arrays, saw_rows = steps.fitted_map_arrays(options.map, width)
    if options.kernel_name not in ("auto", "linear", arrays["kernel"]):
        raise InputError(
            f"The fitted map approximates the {arrays['kernel']} kernel, but `kernel` is "
            f"{options.kernel_name}. Leave `kernel` out."
        )
    return Learned(arrays, saw_support=saw_rows, saw_legacy=saw_rows)


def _gamma(options: SpaceOptions, support: Floats, reference: Floats) -> tuple[float, bool]:
    """The default γ, and whether the reference rows were too few to give it without the support."""
    default_gamma = KERNELS[options.kernel].default_gamma
    if gamma := default_gamma(reference, options.norm):
        return gamma, False
    if gamma := default_gamma(np.concatenate([support, reference]), options.norm):
        return gamma, True
    raise InputError(
        "The rows give no default bandwidth: they are all alike, or too extreme to square. "
        "Give --gamma, or rescale the rows."
    )
