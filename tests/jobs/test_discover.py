import csv
import json

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import parquet

import certify
from certify.cli import cli
from certify.files.found import open_found, picked_examples

FAST = {"kernel": "linear", "min_retention": 0.9}
NASTY = "=1+1 <script>alert(1)</script> [bold]\x1b[31m;=2\n-a"


@pytest.fixture(scope="module")
def world():
    """The log's first 60 rows are of one new class, and its next 40 of another."""
    rng = np.random.default_rng(0)
    means, labels = 5 * rng.normal(size=(6, 12)), rng.integers(4, size=600)
    classes = np.concatenate([[4] * 60, [5] * 40, rng.integers(4, size=600)])
    log, legacy = (
        (means[each] + rng.normal(size=(len(each), 12))).astype("f4") for each in (classes, labels)
    )
    texts = [f"{NASTY} message {row}" for row in range(len(log))]
    return (
        pa.table({"text": texts, "user_id": np.arange(len(log)), "vector": list(log)}),
        pa.table({"intent": [f"known {each}" for each in labels], "vector": list(legacy)}),
        log,
    )


@pytest.fixture(scope="module")
def found(world):
    return certify.discover(*world[:2])


@pytest.fixture
def edited(found, tmp_path):
    def edit(change, **dialect):
        found.save(path := tmp_path / "found.csv")
        with path.open(newline="") as file:
            lines = list(csv.DictReader(file))
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list(lines[0]), **dialect)
            writer.writeheader()
            writer.writerows(change(lines))
        return path

    return edit


def naming(names, keep=slice(None)):
    return lambda lines: [a | {"label": names.get(at, "")} for at, a in enumerate(lines)][keep]


def test_both_classes_stand_out_with_their_share_and_neighbour(found):
    first, second, *rest = found.candidates
    assert max(first.rows) < 60 <= min(second.rows) <= max(second.rows) < 100
    assert first.share == pytest.approx(60 / 700, abs=0.01)
    assert first.nearest_class.startswith("known")
    assert first.messages[0].endswith(f"message {first.rows[0]}")
    assert (first.stands_out, second.stands_out) == (True, True)
    assert not any(each.stands_out for each in rest)
    assert "each user_id" in found.rests_on


def test_the_command_writes_each_format_and_keeps_text_as_text(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parquet.write_table(world[0], "log.parquet")
    parquet.write_table(world[0][100:], "quiet.parquet")
    parquet.write_table(world[1], "legacy.parquet")

    def run(flags):
        return CliRunner().invoke(cli, f"discover --legacy legacy.parquet {flags}")

    shown = run("--log log.parquet -o a.csv -o a.html -o a.json").stdout
    assert "2 candidates stand out" in shown
    assert "[bold]\\x1b" in shown
    assert "<script>" not in (page := (tmp_path / "a.html").read_text("utf-8"))
    assert "&lt;script&gt;" in page
    assert "\"'=1+1" in (tmp_path / "a.csv").read_text()
    printed = json.loads(run("--log log.parquet --format json").stdout)
    assert printed == json.loads((tmp_path / "a.json").read_text())
    assert {"rows", "share", "nearest_class"} <= printed["candidates"][0].keys()
    assert "Nothing stands out" in run("--log quiet.parquet -o a.csv").stdout
    assert run("--log log.parquet -o a.xlsx").exit_code == 2


@pytest.mark.parametrize("change", [naming({0: "a"}), lambda lines: lines[1:]])
def test_an_edited_file_is_never_overwritten(found, world, edited, change):
    before = (path := edited(change)).read_bytes()
    for save in (found.save, certify.fit(world[2][:10], world[1], **FAST).save):
        with pytest.raises(certify.InputError, match="would be lost"):
            save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "target", "lines", "classes"),
    [
        (naming({}, slice(2, 20)), "a", range(2, 20), {"a"}),
        (naming({0: "a"}), None, range(20), {"a"}),
        (naming({3: "a", 4: "no", 5: " No"}), None, {*range(20)} - {4, 5}, {"a"}),
        (naming({0: "a", 2: "a", 5: "a", 25: "a"}), None, [0, 2, 5, 25], {"a"}),
        (naming({0: "yes", 2: "Y", 5: "✓"}), "a", [0, 2, 5], {"a"}),
        (naming({0: "a", 1: "a", 20: "b"}), None, [0, 1, *range(20, 40)], {"a", "b"}),
        (lambda lines: [{}, *naming({0: "a"})(lines)[::-1], {}], None, range(20), {"a"}),
    ],
)
def test_the_lines_that_were_chosen_are_the_examples(
    found, world, edited, change, target, lines, classes
):
    model = certify.fit(edited(change, delimiter=";"), world[1], target=target, **FAST)
    rows = [int(line["row"]) for each in found.candidates for line in each.lines]
    expected = world[2][[rows[at] for at in lines]]
    assert sorted(model.corrector.support.astype("f4").tolist()) == sorted(expected.tolist())
    assert set(model.arrays["support_labels"]) == classes
    assert model.provenance.record.picked


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (naming({}), "none is named"),
        (naming({0: "a", 1: "x"}), "names no class"),
        (lambda lines: [*lines[1:20], lines[0] | {"embedding": "0.1, 0."}], "was changed"),
    ],
)
def test_an_unclear_edit_is_refused(world, edited, change, message):
    with pytest.raises(certify.InputError, match=message):
        certify.fit(edited(change), world[1], **FAST)


def test_picked_examples_give_no_bound_that_needs_random_ones(found, world, edited):
    fresh = world[2][:60] + np.random.default_rng(1).normal(size=(60, 12))
    chosen = world[2][[int(line["row"]) for line in found.candidates[0].lines]]

    def reasons(support):
        model = certify.fit(support, world[1], legacy_labels=np.arange(600) % 30, **FAST)
        bounds = certify.check(model, new=fresh, episodes=50).to_dict()["recall"]["bounds"]
        return [bounds[name].get("reason", "") for name in ("theorem", "transfer")]

    assert not any("picked" in reason for reason in reasons(chosen))
    assert all("picked" in reason for reason in reasons(found.candidates[0].support()))
    with pytest.raises(certify.InputError, match="picked"):
        certify.fit(chosen, world[1], new=edited(naming({}, slice(20))), **FAST)


def test_the_examples_never_vouch_in_an_audit(found, world, edited):
    model = certify.fit(edited(naming({0: "a"})), world[1], **FAST)
    used = {int(line["row"]) for line in found.candidates[0].lines}
    truth = ["a"] * 60 + ["other"] * 640
    log = world[0].drop(["user_id"]).append_column("gold", [truth])
    audit = certify.audit(model, log=log, columns=certify.Columns(label="gold"))
    assert audit.to_dict()["observed"]["seen_changed"] == len(used) == 20


def test_messages_come_back_as_they_were_logged(found, edited):
    picked = picked_examples(open_found(edited(naming({0: "a"})), certify.Columns()), None)
    assert picked.examples["text"].to_pylist() == found.candidates[0].messages


def test_wide_rows_fit_a_spreadsheets_cells(tmp_path):
    rows = np.random.default_rng(0).normal(size=(120, 2_500))
    rows[:25] += 3
    found = certify.discover(rows[:70], rows[70:])
    found.save(tmp_path / "found.csv")
    best = found.candidates[0]
    assert max(len(str(cell)) for cell in best.lines[0].values()) < 32_767
    picked = picked_examples(open_found(best.support(), certify.Columns()), None)
    assert picked.examples["embedding"][0].as_py() == rows[best.rows[0]].tolist()


def test_too_few_rows_are_refused():
    with pytest.raises(certify.InputError, match="5 log rows"):
        certify.discover(np.eye(30)[:5], np.eye(30))
