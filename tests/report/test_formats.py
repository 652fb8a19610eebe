import json
import re
from functools import cache
from html.parser import HTMLParser
from importlib.resources import files
from xml.etree import ElementTree

import jsonschema
import matplotlib
import msgspec
import numpy as np
import pytest
from certificate_kinds import KINDS, build, classes, plain
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import certify
from certify.base.text import printable
from certify.report.certificate import SUFFIXES, page_of, render
from certify.schema import schema
from certify.testing import assert_certified

PUBLISHED = json.loads(files("certify").joinpath("certificate.schema.json").read_text("utf-8"))
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
AWKWARD = (
    "<script>alert(1)</script> </table> <!-- ]]> &amp; \"q' a|b a\\|b `tick` ``` *bold* _it_ "
    "~~no~~ @team #12 [x](//a.example) ![i](y) https://a.example www.a.example :smile: $x^2$ "
    "[red]r[/red] {body} \x1b[31m \x00\u202e\uffff\n# heading"
)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.open, self.text, self.prose = [], [], [], "", ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self.open += [tag] * (tag != "meta")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data
        self.prose += " " if "code" in self.open else data


@cache
def rendered(kind, name):
    return render(build(kind).certificate, name, verbose=True)


def as_read(text, name):
    """What a reader sees of a report."""
    if name == "junit":
        return "".join(ElementTree.fromstring(text).itertext())
    if name == "text":
        return text
    return Page(MARKDOWN.render(text) if name == "markdown" else text).text


def squeezed(text):
    return re.sub(r"[\s`]", "", text)


@cache
def named(label):
    return certify.check(classes(label, "zz"), encoder=label, min_class_retention=0.5, episodes=50)


@pytest.mark.parametrize("name", ["text", "markdown", "junit", "html"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_says_the_same(kind, name):
    certificate = build(kind).certificate
    seen = squeezed(as_read(rendered(kind, name), name))
    page = page_of(certificate)
    said = [page.headline, *certificate.warnings, *certificate.next_steps]
    for section in page.sections:
        said += [section.summary, *section.notes, *(row.note for row in section.bounds)]
    assert [line for line in said if squeezed(line) not in seen] == []
    assert certificate.verdict in seen.lower()


@pytest.mark.parametrize("name", SUFFIXES.values())
def test_warnings_are_in_every_format(name):
    certificate = msgspec.structs.replace(build("no rows").certificate, warnings=("Take care.",))
    assert "Take care." in render(certificate, name)


@pytest.mark.parametrize("kind", KINDS)
def test_junit_is_green_only_when_certified(kind):
    root = ElementTree.fromstring(rendered(kind, "junit"))
    failures, cases = root.findall(".//failure"), root.findall(".//testcase")
    assert bool(failures) == (build(kind).certificate.verdict != "certified")
    assert root.find(".//skipped") is None
    for totals in (root, root[0]):
        assert (totals.get("tests"), totals.get("failures")) == (
            str(len(cases)),
            str(len(failures)),
        )


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("refuted", {"recall": "refuted", "retention": None}),
        ("undecided", {"recall": "undecided", "retention": None}),
        ("no theta", {"recall": None, "retention": None, "threshold": "undecided"}),
        ("fitted", dict.fromkeys(["recall", "retention", "net gain", "worst class"])),
        ("error patch", dict.fromkeys(["recall", "retention", "net gain"])),
    ],
)
def test_junit_has_a_case_for_each_claim(kind, expected):
    cases = ElementTree.fromstring(rendered(kind, "junit")).iter("testcase")
    assert {case.get("name"): case[0].get("type") for case in cases} == expected


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_is_self_contained(kind):
    source = rendered(kind, "html")
    page = Page(source)
    assert page.open == []
    assert not {"script", "link", "img", "image", "iframe", "a"} & set(page.tags)
    assert not re.search(r"https?:|@import|\bnan\b", source)
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert set(re.findall(r"""(?:href="|url\()([^")]*)""", source)) <= {f"#{name}" for name in ids}
    assert page.tags.count("svg") == page.tags.count("figcaption")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("certified", ["Scores", "trade-off", "legacy rows", "new rows", "Monte Carlo"]),
        ("stack", ["Scores"]),
    ],
)
def test_the_page_has_the_plots_that_there_are_data_for(kind, expected):
    titles = re.findall("<h3>(.*?)</h3>", rendered(kind, "html"))
    assert all(part in title for part, title in zip(expected, titles, strict=True))


def test_plots_take_every_colour_from_the_theme():
    for svg in re.findall("<svg.*?</svg>", rendered("certified", "html"), re.DOTALL):
        assert "var(--ink)" in svg
        assert not re.search(r"(fill|stroke): #", svg)


def test_the_page_is_the_same_whatever_the_users_plot_style():
    expected = rendered("certified", "html")
    with matplotlib.rc_context({"lines.linewidth": 9, "text.usetex": True}):
        assert render(build("certified").certificate, "html") == expected
        assert matplotlib.rcParams["lines.linewidth"] == 9


@pytest.mark.parametrize("name", ["text", "markdown", "junit", "html"])
def test_users_text_stays_text(name):
    report = render(named(AWKWARD), name)
    assert all(character.isprintable() for character in report.replace("\n", ""))
    seen = as_read(report, name)
    assert "".join(f"encoder {printable(AWKWARD)}".split()) in "".join(seen.split())
    if name in ("markdown", "html"):
        as_html = MARKDOWN.render if name == "markdown" else str
        pages = [Page(as_html(text)) for text in (report, render(named("tame"), name))]
        awkward, tame = ([tag for tag in page.tags if tag != "code"] for page in pages)
        assert awkward == tame


def test_markdown_leaves_nothing_for_github_to_link_or_notify():
    prose = Page(MARKDOWN.render(render(named(AWKWARD), "markdown"))).prose
    assert not re.search(r"[@$#]|://|www\.|:smile:", prose)


@given(st.text("ab1 _*`\\|<>[]()!&;#~-+.:@$", min_size=1).map(str.strip).filter(bool))
def test_any_label_survives_a_markdown_table(label):
    certificate = named("tame")
    hit = msgspec.structs.replace(certificate.worst_hit[0], label=label)
    report = render(msgspec.structs.replace(certificate, worst_hit=(hit,)), "markdown")
    assert f"\n'{label}' loses" in as_read(report, "markdown")


def test_json_keeps_users_text_exactly():
    assert json.loads(render(named(AWKWARD), "json"))["about"]["encoder"] == AWKWARD


def test_one_run_writes_every_format(run, tmp_path):
    np.savez(model := tmp_path / "model.npz", **plain(legacy=None, new=None))
    outputs = {name: tmp_path / f"report{suffix}" for suffix, name in SUFFIXES.items()}
    flags = [part for path in outputs.values() for part in ("-o", path)]
    result = run("check", model, *flags, "--format", "markdown")
    assert result.exit_code == 3
    certificate = certify.check(model)
    assert result.stdout == render(certificate, "markdown")
    for name, path in outputs.items():
        assert path.read_text("utf-8") == render(certificate, name)
    refused = run("check", model, "-o", tmp_path / "report.pdf")
    assert (refused.exit_code, ".html" in refused.stderr) == (2, True)


def test_the_published_schema_is_current():
    remedy = "run: python -m certify.schema > certify/certificate.schema.json"
    assert json.loads(schema()) == PUBLISHED, remedy
    jsonschema.Draft202012Validator.check_schema(PUBLISHED)


@pytest.mark.parametrize("kind", KINDS)
def test_certificates_fit_the_schema(kind):
    validator = jsonschema.Draft202012Validator(PUBLISHED)
    document = json.loads(rendered(kind, "json"))
    validator.validate(document)
    assert not validator.is_valid(document | {"verdict": "fine"})


def test_assert_certified_returns_the_certificate():
    assert assert_certified(plain(), episodes=200) == build("certified").certificate


@pytest.mark.parametrize("kind", ["refuted", "undecided", "no theta"])
def test_assert_certified_shows_any_other(kind):
    model, certificate = build(kind)
    with pytest.raises(AssertionError, match=f"is {certificate.verdict}, not") as caught:
        assert_certified(model, episodes=200)
    assert str(certificate) in str(caught.value)
    assert caught.traceback[-1].ishidden(caught)


def test_assert_certified_leaves_bad_input_an_error():
    with pytest.raises(certify.InputError):
        assert_certified(plain(), min_recall=80)
