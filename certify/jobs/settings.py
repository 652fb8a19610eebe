"""What a job requires and which columns it reads: from flags, the model and `[tool.certify]`."""

import inspect
import tomllib
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from typing import Any, get_args

from certify.base.errors import InputError, require_probability
from certify.files.columns import NAMED, Columns
from certify.jobs.options import COLUMN_FIELDS, DEFAULTS, OPTIONS, PROJECT_KEYS, REQUIREMENTS
from certify.models.model import Model
from certify.record.audit import AuditSettings
from certify.record.parts import BasisName

_REQUIREMENTS = ("min_recall", "min_retention", "min_class_retention")
_AUDIT_ONLY = ("min_gain", "min_precision")


def public(job: Callable[..., Any]) -> Callable[..., Any]:
    """A job as `certify` exports it: with the project's columns, and its options in `help()`."""
    keywords = inspect.signature(job).parameters

    @wraps(job)
    def call(*arguments: Any, **given: Any) -> Any:
        return job(*arguments, **with_project_columns(given, keywords))

    lines = (f"    {name}: {OPTIONS[name].described}" for name in keywords if name in OPTIONS)
    call.__doc__ = "\n".join([inspect.getdoc(job) or "", "", "Options:", *lines])
    call.__module__ = "certify"  # where pickle will find it
    return call


def with_project_columns(given: dict[str, Any], keywords: Container[str]) -> dict[str, Any]:
    """A call's arguments, with the project's word on whatever they leave open."""
    project = _read_project() if "columns" in keywords else {}
    if project.keys() <= REQUIREMENTS.keys():
        return given
    columns = given.get("columns") or Columns()
    own = [value for key, value in given.items() if key.endswith("_column")]
    taken = [getattr(columns, role) for role in NAMED] + own  # a column has only one role
    fields = {
        field: project[key]
        for key, field in COLUMN_FIELDS.items()
        if key in project and project[key] not in filter(None, taken) and not given.get(key)
        if getattr(columns, field) in (None, ())
    }
    if "group" in fields and (columns.independent or given.get("independent_rows")):
        fields["ids"] = (*fields.get("ids", columns.ids), fields.pop("group"))
    optional = {*columns.optional, *fields.get("features", ()), *project.get("id_column", ())}
    optional |= {fields[role] for role in NAMED if role in fields}
    optional |= set(fields.get("texts", ()))
    return given | {"columns": replace(columns, **fields, optional=frozenset(optional))}


def resolve(given: Mapping[str, Any], models: Sequence[Model] = ()) -> dict[str, Any]:
    """The settings that a project can hold. One that is `given`, and not None, wins.

    Otherwise a requirement is the strictest of the models' and the project's.
    """
    wanted = REQUIREMENTS.keys() - _AUDIT_ONLY
    project = {key: value for key, value in _read_project().items() if key in wanted}
    defaults: dict[str, Any] = {**DEFAULTS, "accept": ("iid",)}
    if any(model.when_predicted for model in models):
        # An error patch answers for its net gain, which it measures itself.
        project = {k: v for k, v in project.items() if k not in ("min_recall", "prevalence")}
        defaults["min_recall"] = 0.0
    return defaults | _chosen(given, project, models)


def resolve_audit(given: Mapping[str, Any], models: Sequence[Model]) -> AuditSettings:
    """The same for an audit, which by default requires only a net gain above 0."""
    found = {"confidence": DEFAULTS["confidence"]} | _chosen(given, _read_project(), models)
    return AuditSettings(**{key: found.get(key, 0.0) for key in AuditSettings.__struct_fields__})


def _chosen(
    given: Mapping[str, Any], project: dict[str, Any], models: Sequence[Model]
) -> dict[str, Any]:
    given = _checked({key: value for key, value in given.items() if value is not None}, "")
    stated = [project, *(_own_requirements(model, models) for model in models)]
    strictest = {
        key: max(values)
        for key in _REQUIREMENTS
        if (values := [each[key] for each in stated if key in each])
    }
    return project | strictest | given


def require_count(name: str, value: object, least: int = 0) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{name} is {value!r}. Give a whole number that is {least} or more.")


def _own_requirements(model: Model, stack: Sequence[Model]) -> Mapping[str, float]:
    """A patch fitted `--after` this one has taken over its retention budget."""
    if any(model.digest in other.provenance.record.after for other in stack if other.provenance):
        return {key: value for key, value in model.requirements.items() if key != "min_retention"}
    return model.requirements


def _read_project() -> dict[str, Any]:
    """`[tool.certify]` of the nearest pyproject.toml that has it, from the working folder up."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        path = folder / "pyproject.toml"
        if not path.is_file():
            continue
        try:
            tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {error}. Mend that file.") from error
        if not isinstance(tools, dict) or "certify" not in tools:
            continue
        if not isinstance(table := tools["certify"], dict):
            raise InputError(f"`tool.certify` in {path} is not a table. Write [tool.certify].")
        settings = {key.casefold().replace("-", "_"): value for key, value in table.items()}
        if set(settings) - set(PROJECT_KEYS) or len(settings) < len(table):
            raise InputError(
                f"[tool.certify] in {path} has the keys {', '.join(table)}. "
                f"Use only these, once each: {', '.join(PROJECT_KEYS).replace('_', '-')}."
            )
        return _checked(settings, f" in {path}")
    return {}


def _checked(settings: Mapping[str, Any], where: str) -> dict[str, Any]:
    checked = {key: _value(key, value, where) for key, value in settings.items()}
    if not 0.5 <= (confidence := settings.get("confidence", 0.5)) <= 1 - 1e-12:
        raise InputError(
            f"confidence{where} is {confidence}. Give one from 0.5 to 0.999999999999, such as "
            "0.95; it is the chance of being right, not the error rate."
        )
    return checked


def _value(key: str, value: Any, where: str) -> Any:
    if key == "accept":
        return _bases(value, where)
    if key in PROJECT_KEYS and key not in REQUIREMENTS:
        return _of_a_table(key, value, where)
    if key == "min_gain" and isinstance(value, Real) and -1 < float(value) < 0:
        return -require_probability(key, -value)  # a loss that is put up with
    return require_probability(key + where, value, zero=key.startswith("min_"))


def _of_a_table(key: str, value: Any, where: str) -> Any:
    option = OPTIONS[key]
    kind = option.type if option.type in (int, bool) else str
    values = value if option.many and isinstance(value, list) else [value]
    if not values or not all(type(each) is kind and each != "" for each in values):
        wanted = {str: "text in quotes", int: "a whole number", bool: "true or false"}[kind]
        raise InputError(f"{key}{where} is {value!r}. Give {wanted}{', or a list' * option.many}.")
    return tuple(values) if option.many else value


def _bases(value: object, where: str) -> tuple[str, ...]:
    listed = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    names = {str(name).strip().casefold() for name in listed}
    known = get_args(BasisName)
    if unknown := sorted(names - set(known)):
        raise InputError(f"accept{where} has {unknown[0]!r}. Choose from: {', '.join(known)}.")
    return tuple(basis for basis in known if basis == "iid" or basis in names)
