"""Write the manual's tables of flags and of JSON fields: python docs/reference.py"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from certify.cli import cli
from certify.jobs.backtest import Backtest
from certify.jobs.export import Export
from certify.jobs.options import HEADINGS, PROJECT_KEYS
from certify.jobs.plan import Plan
from certify.jobs.simulate import Run
from certify.jobs.verify.verification import Verification
from certify.schema import FILES

NOTE = "This page is written by `python docs/reference.py`, from the source."
WITHOUT_SCHEMA = {
    "verify": Verification,
    "plan": Plan,
    "backtest": Backtest,
    "simulate": Run,
    "certify.export": Export,
}
Flag = tuple[str, str]  # as it is typed, and its meaning


def flags_page() -> Iterator[str]:
    """A flag that means the same in several commands is explained once, under its heading."""
    yield f"# Flags\n\n{NOTE} In Python, `--min-recall` is `min_recall`."
    taken = {
        name: [flag for table in command.flag_tables().values() for flag in table]
        for name, command in cli.commands.items()
    }
    uses = Counter(_optional(flag) for flags in taken.values() for flag in flags)
    shared = {
        heading: [flag for flag in uses if uses[flag] > 1 and _option(flag) in options]
        for heading, options in HEADINGS.items()
    }
    for name, command in cli.commands.items():
        required = [flag[0].split(", ")[-1] for flag in taken[name] if flag != _optional(flag)]
        words = command.collect_usage_pieces(click.Context(command))[1:]
        yield f"## {name}\n\n`{' '.join(['certify', name, *words, *required])}`"
        flags = list(map(_optional, taken[name]))
        if own := [flag for flag in flags if not any(flag in each for each in shared.values())]:
            yield _flag_table(own)
        if links := "; ".join(_shared_links(flags, shared)):
            yield f"Shared flags: {links}."
    yield from (f"## {head}\n\n{_flag_table(flags)}" for head, flags in shared.items() if flags)
    keys = ", ".join(f"`{key.replace('_', '-')}`" for key in PROJECT_KEYS)
    yield f"## Keys of pyproject.toml\n\n`[tool.certify]` can hold {keys}."


def _shared_links(flags: Sequence[Flag], shared: dict[str, list[Flag]]) -> Iterator[str]:
    for heading, common in shared.items():
        names = [f"`--{_option(flag).replace('_', '-')}`" for flag in common if flag in flags]
        anchor = "".join(each for each in heading.lower() if each.isalnum() or each == " ")
        link = f"(#{anchor.replace(' ', '-')})"
        if len(names) == len(common) > 2:
            yield f"all of [{heading.split(',')[0]}]{link}"
        elif names:
            yield f"[{', '.join(names)}]{link}"


def _optional(flag: Flag) -> Flag:
    return flag[0], flag[1].removesuffix(" [required]")


def _option(flag: Flag) -> str:
    return flag[0].split("--")[1].split()[0].rstrip(",").replace("-", "_")


def fields_page() -> Iterator[str]:
    """The certificates' inner records are left to their schemas."""
    yield (
        f"# JSON fields\n\n{NOTE} A field in brackets may be absent. "
        "[Formats](formats.md#the-certificate) explains the main ones."
    )
    for file, record in FILES.items():
        fields = _fields(_records(record)[record.__name__])
        yield f"## {record.__name__}\n\n{fields}."
        yield f"[{file}](../certify/{file}), which is installed with certify, has them in full."
    for name, record in WITHOUT_SCHEMA.items():
        rows = ((key, _fields(each)) for key, each in _records(record).items())
        yield f"## {name}\n\n{_table(('record', 'fields'), rows)}"


def _records(record: type) -> dict[str, Any]:
    return msgspec.json.schema(record)["$defs"]


def _fields(record: dict[str, Any]) -> str:
    return ", ".join(
        (f"`{field}`" if field in record["required"] else f"[`{field}`]") + _inner(kind)
        for field, kind in record["properties"].items()
    )


def _inner(kind: Any) -> str:
    """The name of the record that a field holds, however deep."""
    if isinstance(kind, dict) and "$ref" in kind:
        return f" ({kind['$ref'].rpartition('/')[2]})"
    parts = kind.values() if isinstance(kind, dict) else kind if isinstance(kind, list) else ()
    return "".join(map(_inner, parts))


def _flag_table(rows: Iterable[Flag]) -> str:
    return _table(("flag", "meaning"), ((f"`{flag}`", meaning) for flag, meaning in rows))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ([cell.replace("|", "\\|") for cell in row] for row in (header, ["---"] * 2, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def pages() -> dict[Path, str]:
    return {
        Path(__file__).with_name(name): "\n\n".join(page()) + "\n"
        for name, page in (("flags.md", flags_page), ("fields.md", fields_page))
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
