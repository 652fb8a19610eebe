import json

import pytest
from audit_logs import embedded, labelled, patch, write

import certify
from certify.record.parts import checksum

LOG, TRUTH = embedded()
MODEL = patch(theta=2.2)


@pytest.fixture(scope="module")
def lines():
    return labelled(certify.sample(MODEL, log=LOG, prediction_column="old", rows=40), TRUTH)


@pytest.fixture
def document(lines):
    return certify.audit(MODEL, log=LOG, prediction_column="old", answers=lines).to_dict()


def fields(document, *model, **given):
    forged = document | {"checksum": checksum(document)}
    return {each.field for each in certify.verify(forged, *model, **given).differences}


def test_each_file_checks_more(document, lines):
    given = [{}, {"model": MODEL}, {"model": MODEL, "log": LOG}]
    results = [certify.verify(document, **each) for each in (*given, given[2] | {"answers": lines})]
    assert all(results)
    assert [len(each.checked) for each in results] == [2, 3, 4, 5]
    assert [len(each.unchecked) for each in results] == [1, 1, 1, 0]


def test_the_command(run, document, lines, tmp_path):
    certify.load(MODEL).save(model := tmp_path / "m.npz")
    LOG.to_parquet(log := tmp_path / "log.parquet")
    (path := tmp_path / "a.json").write_text(json.dumps(document))
    arguments = ["verify", path, model, "--log", log, "--answers", tmp_path / "s.csv"]
    write(arguments[-1], lines)
    assert run(*arguments).exit_code == 0
    write(arguments[-1], lines[:-1])
    assert run(*arguments).exit_code == 1


@pytest.mark.parametrize(
    ("place", "value", "field"),
    [
        ("net_gain.lower", 0.5, "net_gain.lower"),
        ("verdict", "refuted", "verdict"),
        ("observed.broken", 0, "observed.broken"),
        ("observed.changed", 10**400, "observed"),
        ("observed.seen_rows", -1, "observed"),
        ("outcomes", "f" * 40, "observed.fixed"),
        ("outcomes", "?", "outcomes"),
        ("confidence", 1.5, "confidence"),
        ("looks", [], "looks"),
        ("log.rows", 5, "log.rows"),
    ],
)
def test_an_edit_shows_without_any_file(document, place, value, field):
    *parents, key = place.split(".")
    (document[parents[0]] if parents else document)[key] = value
    assert field in fields(document)
    assert not certify.verify(document)


def test_a_recount_notices_what_the_counts_cannot(document, lines):
    files = {"log": LOG, "answers": lines}
    assert fields(document | {"broken_rows": []}, MODEL, **files) == {"broken_rows"}
    assert fields(document | {"warnings": ["All is well."]}, MODEL, **files) == {"warnings"}
    assert fields(document, patch(), **files) == {"patches"}
    assert fields(document, MODEL, log=embedded(seed=1)[0], answers=lines) == {"log.digest"}
    flattering = [line | {"label": "c"} for line in lines]
    forged = certify.audit(MODEL, log=LOG, prediction_column="old", answers=flattering).to_dict()
    assert "outcomes" in fields(forged, MODEL, **files)
