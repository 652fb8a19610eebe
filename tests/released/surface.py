"""The public interface of whichever certify is imported, as plain data."""

import inspect
from importlib import import_module

import click

import certify
import certify.bounds
import certify.testing
from certify.cli import cli

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_MEMBERS = {
    "Model": ("score", "fires", "winners", "save"),
    "Certificate": ("to_dict",),
    "PatchedClassifier": ("fit", "predict", "get_params", "set_params"),
    "Workers": ("map",),
}


def surface():
    """Names, signatures, attributes and flags. Every list but `positional` is a set."""
    keys = {"support": [[1.0, 2.0]], "kernel": "linear", "theta": 1}
    certificate = certify.check(keys)
    modules = (certify, certify.bounds, certify.testing)
    model = certify.load(keys)
    model_names = (*_MEMBERS["Model"], "theta", "classes", "digest", "warnings", "notes")
    context = click.Context(cli)
    return {
        "names": {module.__name__: sorted(module.__all__) for module in modules},
        "signatures": {name: _signature(function) for name, function in _functions(modules)},
        "attributes": {
            "Model": [name for name in model_names if hasattr(model, name)],
            "Certificate": _attributes(certificate),
            "Certificate.recall": _attributes(certificate.recall),
            "Certificate.retention": _attributes(certificate.retention),
            "Verification": _attributes(certify.verify(certificate)),
            "Columns": _attributes(certify.Columns()),
            "Workers": _attributes(certify.Workers()),
            "PatchedClassifier": sorted(
                name for name in vars(certify.PatchedClassifier) if not name.startswith("_")
            ),
        },
        "commands": {
            name: _flags(cli.get_command(context, name)) for name in cli.list_commands(context)
        },
    }


def _functions(modules):
    for module in modules:
        for name in module.__all__:
            value, place = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.ismodule(value):
                yield from _functions_of_numbers(import_module(place))
            elif name not in ("Model", "Certificate", "InputError"):  # a user never builds these
                yield place, value
            for member in _MEMBERS.get(name, ()):
                yield f"{place}.{member}", getattr(value, member)


def _functions_of_numbers(module):
    """Those on Arb's balls are the package's own."""
    for name, value in inspect.getmembers(module, inspect.isfunction):
        own = value.__module__ == module.__name__
        if own and not name.startswith("_") and not name.endswith("_ball"):
            yield f"{module.__name__}.{name}", value


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    return {
        "positional": [each.name for each in parameters if each.kind in _BY_POSITION],
        "defaults": {each.name: _default(each) for each in parameters},
    }


def _default(parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "any"
    return "required" if parameter.default is parameter.empty else repr(parameter.default)


def _attributes(value):
    return [name for name in dir(value) if not name.startswith("_")]


def _flags(command):
    found = {"positional": [], "defaults": {}, "repeatable": [], "switches": [], "choices": {}}
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            names = [f"argument {len(found['positional'])}"]
            found["positional"] += names
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        about = parameter.to_info_dict()
        default = about["default"] if isinstance(about["default"], str | int | float) else None
        for name in names:
            found["defaults"][name] = "required" if parameter.required else repr(default or None)
            found["repeatable"] += [name] if parameter.multiple or parameter.nargs < 0 else []
            found["switches"] += [name] if about.get("is_flag") else []
            if "choices" in about["type"]:
                found["choices"][name] = list(about["type"]["choices"])
    return found
