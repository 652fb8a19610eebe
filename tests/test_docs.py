"""Links resolve, and the pages that the source names exist."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("reports/*.md"))]
SOURCES = ["certify/**/*.py", "certify/*.json", "examples/*.py", "examples/*.yml", "reports/*.py"]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    spans = [span for token in tokens(page) for span in token.children or ()]
    return [span.attrs[key] for span in spans for key in ("href", "src") if key in span.attrs]


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, and a number on each repeat."""
    seen, found = Counter(), set()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(span.content for span in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def resolves(link, start):
    parts = urlsplit(unquote(link))
    if parts.scheme:
        return True
    target = start.parent / parts.path if parts.path else start
    return target.exists() and (not parts.fragment or parts.fragment in anchors(target))


def broken_links(page):
    return [link for link in links(page) if not resolves(link, page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_anchor_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# How `fit` sets θ\n\n[a](#how-fit-sets-θ) [b](page.md#gone) ![c](gone.png)\n\n"
        "| table |\n|---|\n| [d](gone.md) |\n\n    [code](not-a-link.md)\n",
        encoding="utf-8",
    )
    assert broken_links(page) == ["page.md#gone", "gone.png", "gone.md"]


def test_every_page_that_the_source_names_exists():
    named = {
        (path.relative_to(ROOT).as_posix(), link)
        for pattern in SOURCES
        for path in ROOT.glob(pattern)
        for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text(encoding="utf-8"))
    }
    assert named
    assert [each for each in sorted(named) if not resolves(each[1], ROOT / "README.md")] == []
