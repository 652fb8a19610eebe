"""The manual does what it shows, and its links resolve."""

import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import fake_encoder
import manual
import pytest
from markdown_it import MarkdownIt

from certify.files import encoder

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("docs/guides/*.md")])]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("reports/*.md")])
SOURCES = ["certify/**/*.py", "certify/*.json", "examples/*.py", "examples/*.yml", "reports/*.py"]


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def reader(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CERTIFY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "sentence_transformers", fake_encoder)
    monkeypatch.setattr(encoder, "_LOADED", {})
    monkeypatch.setattr(fake_encoder.SentenceTransformer, "read", [])
    # In the stand-in's few dimensions, unrelated words would be far more alike than real ones.
    monkeypatch.setattr(fake_encoder, "WIDTH", 128)
    monkeypatch.setattr(fake_encoder, "_word", cache(fake_encoder._word.__wrapped__))
    return lambda page: manual.follow(page, tmp_path)


@pytest.mark.parametrize("page", [page for page in MANUAL if manual.blocks(page)], ids=name)
def test_a_reader_gets_what_the_page_shows(page, reader):
    reader(page)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\ncertify plan --examples\n```", "exited with 2"),
        ("```sh\ncertify plan  # exits with 1\n```", "exited with 0"),
        ("```sh\ncertify plan\n```\n```text\nFor a 91% chance\n```", "The manual shows"),
        ("```python\n>>> 1 + 1\n3\n```", "doctest"),
        ("```python\ndef test_it():\n    assert 0, 'was called'\n```", "was called"),
        ("    certify plan", "Mark this"),
    ],
)
def test_a_false_page_is_found(text, complaint, reader, tmp_path):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        reader(page)


def test_ci_runs_the_readmes_command_for_the_tests():
    (line,) = [text for _, text in manual.blocks(ROOT / "README.md") if "pytest" in text]
    assert line.strip() in (ROOT / ".ci" / "run").read_text("utf-8")


def test_the_design_names_all_that_a_statistician_must_read():
    section = (ROOT / "docs" / "design.md").read_text("utf-8").split("## What a statistician")[1]
    section = section.split("\n## ")[0]
    files = [path for each in ("gate", "rates") for path in (ROOT / "certify" / each).glob("*.py")]
    named = {ROOT / "certify" / each for each in re.findall(r"`(\w+/\w+\.py)`", section)}
    assert named == {path for path in files if path.stem != "__init__"}
    lines = sum(len(path.read_text("utf-8").splitlines()) for path in files)
    stated = int(re.search(r"about\s([\d,]+) lines", section)[1].replace(",", ""))
    assert stated - 100 < lines < min(stated + 100, 2_000)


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


@pytest.mark.parametrize("page", PAGES, ids=name)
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
