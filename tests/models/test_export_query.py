"""patch.sql, run by a database. DuckDB stands in; reports/serving.py runs PostgreSQL itself."""

import re

import numpy as np
import pyarrow as pa
import pytest
from certificate_kinds import classes, rows
from exported import LINEAR, in_space, mending, mixed_stack

import certify
from certify.jobs.export import export_differences

PGVECTOR = """
CREATE TYPE vector AS real[];
CREATE MACRO inner_product(a, b) AS list_inner_product(a, b);
CREATE MACRO vector_norm(a) AS sqrt(list_inner_product(a::float8[], a::float8[]));
"""
FRESH = (rows(600, 20) * np.geomspace(0.01, 100, 600)[:, None]).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "patch.sql"


def queried(path, embeddings, predictions=None):
    """The winner and the label of each row that fires."""
    columns = {"id": range(len(embeddings)), "embedding": list(embeddings)}
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as database:
        given = {} if predictions is None else {"prediction": predictions}
        database.register("messages", pa.table(columns | given))
        found = database.execute(PGVECTOR + path.read_text("ascii")).fetchall()
    return {at: (winner, label) for at, winner, label in found}


def answered(models, embeddings, predictions=None):
    found, answers, first = {}, list(predictions or ["?"] * len(embeddings)), 0
    for model in models:
        for at, winner in enumerate(model.winners(embeddings, answers)):
            if winner >= 0:
                answers[at] = model.outputs[winner]
                found[at] = first + winner, answers[at]
        first += len(model.outputs)
    assert 0 < len(found) < len(embeddings)
    return found


@pytest.mark.parametrize("name", [*LINEAR, "classes"])
def test_the_query_finds_what_fires_on_rows_of_any_length(name, path):
    model = certify.load(classes()) if name == "classes" else in_space(name)
    certify.export(model, path)
    assert queried(path, FRESH) == answered([model], FRESH)


def test_rows_that_float32_cannot_tell_apart_are_decided_as_in_python(path):
    certify.export(model := in_space("whitened"), path)
    start, end = rows(400, 21) + 1, rows(400, 22, 0, 9)
    along = (model.theta - model.score(start)) / (model.score(end) - model.score(start))
    near = (start + along[:, None] * (end - start)).astype(np.float32)
    assert queried(path, near) == answered([model], near)


def test_a_stack_passes_each_answer_on(path):
    certify.export(models := mixed_stack(), path)
    predictions = ["a", "c", "z"] * 200
    found = queried(path, FRESH, predictions)
    assert found == answered(models, FRESH, predictions)
    assert {label for _, label in found.values()} == set("abcd")


@pytest.mark.parametrize("label", ["it's", "a\\", "x'); --", "{é}\n:b 💳", "1::float8, '2'::text)"])
def test_a_class_name_stays_text(label, path):
    certify.export(model := mending(label, f"{label}!", 1), path)
    predictions = [label, "other"] * 300
    assert queried(path, FRESH, predictions) == answered([model], FRESH, predictions)
    assert list(export_differences(path, [model])) == []


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        (r"margin >= 0", "margin >= 1", "query"),
        (r"'a'", "'z'", "query"),
        (r"\S+::float8, '", "9::float8, '", "rules[0].threshold"),
        (r"float8, '[^,]+", "float8, 'nan", "rules[0].weights"),
        (r"float8, '[^,]+,", "float8, '", "rules[0].weights"),
        (r"float8, '[^,]+", "float8, 'x", "rules"),
    ],
)
def test_an_edit_is_found(old, new, place, path):
    certify.export(models := mixed_stack(), path)
    path.write_text(re.sub(old, new, path.read_text("ascii"), count=1), "ascii")
    assert [found for found, _ in export_differences(path, models)] == [place]


def test_what_a_query_cannot_hold_is_refused(path):
    with pytest.raises(certify.InputError, match="Use ONNX"):
        certify.export(in_space("gaussian"), path)
    keys = {"support": [[1e20], [2e20]], "scale_shift": [0], "scale_factors": [1e-20]}
    with pytest.raises(certify.InputError, match="too extreme"):
        certify.export(keys | {"kernel": "linear", "theta": 1}, path)
    assert not path.exists()
