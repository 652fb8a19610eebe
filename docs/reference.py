"""Write the manual's tables of flags and of JSON fields: python docs/reference.py"""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from certify.cli import cli
from certify.jobs.options import HEADINGS, PROJECT_KEYS
from certify.schema import FILES, schema

NOTE = "This page is written by `python docs/reference.py`, from the source."


def flags_page() -> Iterator[str]:
    """A table that several commands share is given once."""
    yield f"# Flags\n\n{NOTE} In Python, `--min-recall` is `min_recall`."
    tables = {name: command.flag_tables() for name, command in cli.commands.items()}
    shared: dict[str, dict[tuple[str, str], None]] = {}
    every = [row for each in tables.values() for rows in each.values() for row in rows]
    for name, command in cli.commands.items():
        usage = " ".join(["certify", name, *command.collect_usage_pieces(click.Context(command))])
        yield f"## {name}\n\n{command.short_help}\n\n    {usage}"
        own, links = [], []
        for heading, rows in tables[name].items():
            common = [row for row in rows if heading in HEADINGS and every.count(row) > 1]
            own += [row for row in rows if row not in common]
            if common:
                shared.setdefault(heading, {}).update(dict.fromkeys(common))
                flags = ", ".join(f"`{flag.split()[0].rstrip(',')}`" for flag, _ in common)
                links.append(f"- {_link(heading)}: {flags}")
        yield _flag_table(own)
        yield from ["\n".join(links)] if links else []
    for heading, rows in shared.items():
        yield f"## {heading}\n\n{_flag_table(rows)}"
    keys = ", ".join(f"`{key.replace('_', '-')}`" for key in PROJECT_KEYS)
    yield f"## Keys of pyproject.toml\n\n`[tool.certify]` can hold {keys}."


def fields_page() -> Iterator[str]:
    yield f"# JSON fields\n\n{NOTE} A field in brackets may be absent."
    documents = [json.loads(schema(record))["$defs"] for record in FILES.values()]
    for name, record in {key: each[key] for each in documents for key in each}.items():
        required, about = record.get("required", ()), record.get("description", "")
        rows = (
            (f"`{field}`" if field in required else f"[`{field}`]", _kind(kind))
            for field, kind in record["properties"].items()
        )
        about = " ".join(about.partition(">>>")[0].split())
        yield "\n\n".join(filter(None, [f"## {name}", about, _table(("field", "holds"), rows)]))


def _kind(kind: dict[str, Any]) -> str:
    if "$ref" in kind:
        return _link(kind["$ref"].rpartition("/")[2])
    if "anyOf" in kind:
        return " or ".join(map(_kind, kind["anyOf"]))
    if "enum" in kind:
        return " or ".join(f"`{value}`" for value in kind["enum"])
    inner = kind.get("items") or kind.get("additionalProperties")
    return kind.get("type", "anything") + (f" of {_kind(inner)}" if inner else "")


def _link(heading: str) -> str:
    anchor = "".join(each for each in heading.lower() if each.isalnum() or each in " _")
    return f"[{heading}](#{anchor.replace(' ', '-')})"


def _flag_table(rows: Iterable[tuple[str, str]]) -> str:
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
