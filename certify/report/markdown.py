"""A certificate as GitHub-flavoured Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from certify.base.text import printable
from certify.report.page import MARKS, Page, Section, TextTable

COMMAND = r"`((?:certify|check|fit|plan|sample|audit|export|--)[\w .=-]*)`"  # as advice quotes one
_ICONS = {"certified": "✅", "refuted": "❌", "undecided": "⚠️"}
_WORD = re.compile(rf"{COMMAND}([.,;:]*)(?!\S)|(\S+?)([.,;:]?)(?!\S)")
# What could be markup, a mention, a link, an emoji or mathematics. A backslash stops only the
# first of these on GitHub, whereas a code span stops them all.
_ACTIVE = re.compile(r"[\\`*\[\]<>&|~$@#{}]|\b_|_\b|:.|\.[^\W\d]|www\.|^--|^[-+]$", re.IGNORECASE)


def document(content: Page) -> str:
    return "\n\n".join(block for block in _blocks(content) if block) + "\n"


def _blocks(content: Page) -> Iterator[str]:
    yield f"## {_text(content.title)}: {content.verdict.capitalize()} {_ICONS[content.verdict]}"
    yield _text(" ".join(content.summary))
    yield f"**{_text(content.headline)}**"
    yield _table(("Claim", "Result", "Finding", "Detail"), map(_finding, content.sections))
    yield _list(content.description)
    for title, lines in (("Warnings", content.warnings), ("Next", content.next_steps)):
        if lines:
            yield from (f"### {title}", _list(lines))
    yield from _with_notes(content.tables)
    yield from _folded("What each finding rests on", _with_notes(content.bound_tables))
    yield from _folded("The paper's parameters and checks", _with_notes(content.paper))
    digests = (f"- {_text(name)}: {_code(printable(digest))}" for name, digest in content.digests)
    yield from _folded("Digests", ["\n".join(digests)])


def _finding(section: Section) -> tuple[str, ...]:
    verdict = section.verdict
    result = f"{_ICONS[verdict]} {MARKS[verdict]}" if verdict else ""
    return section.title, result, section.summary, " ".join(section.first_notes)


def _with_notes(tables: Iterable[TextTable]) -> Iterator[str]:
    for table in tables:
        yield from (_table(table.header, table.rows), _list(table.notes))


def _folded(title: str, blocks: Iterable[str]) -> Iterator[str]:
    if content := list(filter(None, blocks)):
        yield from (f"<details><summary>{title}</summary>", *content, "</details>")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[_text(cell.strip()).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines)


def _text(content: str) -> str:
    return _WORD.sub(_inert, printable(content))


def _inert(match: re.Match[str]) -> str:
    command, _, word, punctuation = match.groups()
    return match[0] if command or not _ACTIVE.search(word) else _code(word) + punctuation


def _code(content: str) -> str:
    longest = max(map(len, re.findall("`+", content)), default=0)
    fence, gap = "`" * (longest + 1), " " * bool(longest)
    return f"{fence}{gap}{content}{gap}{fence}"
