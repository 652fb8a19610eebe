"""A command is a function and the names of its options. This makes click's command of them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click

from certify.base.errors import InputError, Paths
from certify.base.text import printable
from certify.cli.paths import require_not_inputs
from certify.jobs.options import COLUMN_FIELDS, HEADINGS, OPTIONS, PATHS, Option

TABLES = " ".join(COLUMN_FIELDS)  # the function receives these as `columns`
WORKERS = "jobs dask"  # and these as `workers`
_ONE_A_PATCH = ("new_labels", "new_groups")
Function = Callable[..., int | None]


def command(short: str, usual: str, more: str = "", **own: Option) -> Callable[..., "Command"]:
    """`usual` names the flags of the usual job, which --help shows first, and `more` the rest.

    A name that ends in ! is required. One in capitals is an argument, as a line of usage writes it.
    `own` holds the options that no other command has, or that mean something else in this one.
    The function receives those that have a value, and returns the exit code.
    """
    return lambda function: Command(function, short, usual.split(), more.split(), own)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)


class Command(click.Command):
    def __init__(
        self,
        function: Function,
        short: str,
        usual: list[str],
        more: list[str],
        own: Mapping[str, Option],
    ) -> None:
        super().__init__(function.__name__, help=function.__doc__, short_help=short)
        self.function, self.options = function, {}
        self._sections: dict[str, list[click.Option]] = {
            heading: [] for heading in ("Options", "More options", *HEADINGS)
        }
        for word in (*usual, *(name for name in more if name not in usual)):
            if word.isupper():
                name, many = word.strip("[].").lower(), word.endswith("...")
                self.options[name] = Option("FILE", "", many=many)
                nargs, required = -1 if many else 1, word[0] != "["
                self.params.append(click.Argument([name], required, metavar=word, nargs=nargs))
                continue
            name = word.rstrip("!")
            self.options[name.lower()] = option = own.get(name) or OPTIONS[name]
            heading = next((key for key, each in HEADINGS.items() if name in each), "More options")
            self.params.append(flag := _flag(name, option, required=word != name))
            self._sections["Options" if word in usual else heading].append(flag)

    def flag_tables(self) -> dict[str, list[tuple[str, str]]]:
        """Under each heading, the flags and their meanings. --help and the manual show these."""
        return {
            heading: [(_usage(flag), self._help(flag)) for flag in flags]
            for heading, flags in self._sections.items()
            if flags
        }

    def _help(self, flag: click.Option) -> str:
        """Worded on demand, since some options list what a heavy module has registered."""
        return self.options[str(flag.name)].described + " [required]" * flag.required

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, rows in self.flag_tables().items():
            with formatter.section(heading):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> None:
        given = {name: value for name, value in ctx.params.items() if value not in (None, ())}
        paths: dict[bool, list[str]] = {True: [], False: []}
        for name, value in given.items():
            if self.options[name].metavar in PATHS:
                paths[self.options[name].written] += [value] if isinstance(value, str) else value
        require_not_inputs(paths[True], paths[False])
        ctx.exit(self.function(**self._arguments(given)) or 0)

    def _arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        is_stack = isinstance(given.get("model"), tuple) and len(given["model"]) > 1
        for name, value in given.items():
            many = is_stack if name in _ONE_A_PATCH else self.options[name].many
            if isinstance(value, tuple) and not many:
                if len(value) > 1:
                    flag = name.replace("_", "-")
                    raise InputError(f"--{flag} is given {len(value)} times. Give one file.")
                given[name] = value[0]
            elif isinstance(value, tuple) and self.options[name].metavar in PATHS:
                given[name] = Paths(value)
        if "jobs" in self.options:
            from certify.base.workers import Workers

            given["workers"] = Workers(given.pop("jobs", None), given.pop("dask", None))
        if COLUMN_FIELDS.keys() <= self.options.keys():
            from certify.files.columns import Columns
            from certify.jobs.settings import with_project_columns

            fields = {field: given.pop(key) for key, field in COLUMN_FIELDS.items() if key in given}
            given["columns"] = Columns(**fields)
            return with_project_columns(given, {"columns", *self.options})
        return given


def _flag(name: str, option: Option, *, required: bool) -> click.Option:
    flag, kind = f"--{name.replace('_', '-')}", option.type
    if not option.metavar:
        spelt = f"{flag}/--no-{flag[2:]}" if kind is bool else flag
        return click.Option([spelt], is_flag=True, default=None)
    choices = isinstance(kind, tuple)
    return click.Option(
        ["-o", flag] if name == "output" else [flag],
        type=click.Choice(kind, case_sensitive=False) if choices else kind,
        metavar="|".join(kind) if choices else option.metavar,
        multiple=option.many or option.metavar in PATHS,  # or click would drop all but the last
        required=required,
        **({} if option.default is None else {"default": option.default}),
    )


def _usage(flag: click.Option) -> str:
    return f"{', '.join([*flag.opts, *flag.secondary_opts])} {flag.metavar or ''}".strip()
