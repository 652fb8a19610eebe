"""Texts wherever rows go, with a stand-in for the encoder's library."""

import csv
import json
import shutil
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fake_encoder
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import certify
from certify import InputError
from certify.files import encoder, texts
from certify.files.opening import open_rows

Fake = fake_encoder.SentenceTransformer
DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = {"bill": "pay my bill", "loan": "get a loan", "lost": "stolen card missing wallet"}
FIT = "fit --support examples.txt --legacy train.csv --label-column label --target lost"
FIT += " --kernel linear"


def said(topic, rng):
    return f"{TOPICS[topic]}, " + " ".join(f"w{at}" for at in rng.integers(500, size=3))


def write(path, lines):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(lines)


def read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def folder(name, **settings):
    Path(name).mkdir(exist_ok=True)
    Path(name, "modules.json").write_text(json.dumps(settings))
    return name


def rows_of(messages, name=DEFAULT, prompt=""):
    return Fake(name, None, False).encode(messages, prompt, False).astype(np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CERTIFY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "sentence_transformers", fake_encoder)
    monkeypatch.setattr(encoder, "_LOADED", {})
    monkeypatch.setattr(Fake, "read", [])
    rng = np.random.default_rng(0)
    for name, count in (("examples.txt", 10), ("new.txt", 40)):
        Path(name).write_text("".join(said("lost", rng) + "\n" for _ in range(count)))
    known = rng.choice(["bill", "loan"], 800)
    write("train.csv", [{"id": at, "text": said(c, rng), "label": c} for at, c in enumerate(known)])
    truth = rng.choice(list(TOPICS), 600, p=[0.46, 0.46, 0.08])
    log = [
        {"ts": 1_767_225_600 + at, "score": "0.90", "text": said(c, rng), "predicted": "bill"}
        for at, c in enumerate(truth)
    ]
    write("log.csv", log)


@pytest.fixture
def ok(run):
    def succeeded(command, *more):
        result = run(*command.split(), *more)
        assert result.exit_code == 0, result.output
        return result

    return succeeded


@pytest.fixture
def without_the_extra(monkeypatch):
    def remove(cache="off"):
        monkeypatch.setitem(sys.modules, "sentence_transformers", None)
        monkeypatch.setenv("CERTIFY_CACHE", cache)
        encoder._LOADED.clear()

    return remove


def answer(path):
    write(path, [line | {"correct": "stolen" in line["text"]} for line in read(path)])


def test_each_command_takes_texts_and_names_the_encoder(ok):
    assert f"Loading the encoder {DEFAULT}" in ok(f"{FIT} -o m.npz").stderr
    ok("check m.npz --new new.txt --legacy train.csv --label-column label -o check.json")
    ok("verify check.json m.npz --new new.txt --legacy train.csv --label-column label")
    ok("plan m.npz --new new.txt")
    ok("sample m.npz --log log.csv -o sheet.csv")
    ok("sample m.npz --log log.csv --teach --show text -o teach.csv")
    answer("sheet.csv")
    ok("audit --min-retention 0.9 m.npz --log log.csv --answers sheet.csv -o audit.json")
    for name in ("patch.json", "patch.sql"):
        ok(f"export m.npz -o {name}")
        ok(f"verify audit.json m.npz --log log.csv --answers sheet.csv --export {name}")
    for name in ("check.json", "audit.json", "patch.json", "patch.sql"):
        assert all(word in Path(name).read_text() for word in (DEFAULT, "c0ffeec0ff"))
    assert len(Fake.read) == len(set(Fake.read))


def test_discover_leads_to_a_patch_of_the_same_encoder(ok):
    ok("discover --log log.csv --legacy train.csv --encoder org/other -o found.csv")
    write("named.csv", [x | {"label": "lost"} for x in read("found.csv") if "stolen" in x["text"]])
    ok("fit --support named.csv --legacy train.csv --kernel linear --encoder org/other -o m.npz")
    assert certify.load("m.npz").fires([TOPICS["lost"], TOPICS["bill"]]).tolist() == [True, False]


def test_backtest_takes_texts(ok):
    rng = np.random.default_rng(1)
    write("all.csv", [{"text": said(c, rng), "y": c} for c in [*TOPICS] * 150])
    ok("backtest all.csv --label-column y --classes 1 --kernel linear --min-retention 0.9")


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pa.array])
def test_strings_in_python_are_messages(kind):
    examples = Path("examples.txt").read_text().splitlines()
    legacy = [line["text"] for line in read("train.csv")]
    model = certify.fit(kind(examples), kind(legacy), kernel="linear")
    asked = ["stolen card missing wallet", "train.csv", "", "?", "я потерял карту"]
    assert np.array_equal(model.score(kind(asked)), model.score(rows_of(asked)))
    assert model.score("cut \ud83d") == model.score("cut \ufffd")
    assert model.fires(asked[0]).tolist() == [True]
    assert model.fires({"id": [1], "text": asked[:1]}).tolist() == [True]


def test_paths_stay_paths(run):
    with pytest.raises(InputError, match=r"trian\.csv"):
        certify.fit("examples.txt", ["trian.csv"])
    np.save("part 1.npy", np.eye(3))
    assert open_rows(["part ?.npy"], "legacy").count == 3
    Fake.read.clear()
    assert run(*FIT.split(), "--log", "no such log", "-o", "m.npz").exit_code == 2
    assert "no such log" not in Fake.read


def test_the_estimator_takes_texts():
    class Vendor:
        classes_ = np.array(["bill", "loan"])

        def predict(self, messages):
            return ["loan" if "loan" in each else "bill" for each in messages]

    lines = read("train.csv")
    X = [*Path("examples.txt").read_text().splitlines(), *(line["text"] for line in lines)]
    y = ["lost"] * 10 + [line["label"] for line in lines]
    patched = certify.PatchedClassifier(Vendor(), kernel="linear", encoder="org/other").fit(X, y)
    assert patched.predict(list(TOPICS.values())).tolist() == list(TOPICS)
    assert patched.model_.encoder.name == "org/other"


def test_an_unclear_column_is_named_and_several_are_joined():
    table = {"id": [1], "subject": ["my card was stolen today"], "body": ["please block it"]}
    with pytest.raises(InputError, match=r"'subject' or 'body'.*--text-column"):
        certify.embed(table)
    both = certify.embed(table, text_column=["subject", "body"])["embedding"].to_pylist()
    assert np.array_equal(both, rows_of(["my card was stolen today\nplease block it"]))
    with pytest.raises(InputError, match="no column 'txet'"):
        certify.embed("examples.txt", text_column="txet")
    short = {"id": [1, 2], "内容": ["卡丢了", "付款"]}
    with pytest.raises(InputError, match="--text-column"):
        certify.embed(short)
    assert certify.embed(short, text_column="内容").num_rows == 2


def test_scores_beside_a_message_are_no_features():
    model = certify.fit("examples.txt", "train.csv", kernel="linear")
    log = {"text": [TOPICS["lost"], "hello"]} | {f"p{at}": [0.1, 0.2] for at in range(20)}
    assert certify.apply(model, log)["answer"].to_pylist() == ["new class", ""]


def test_numbers_and_two_columns_of_predictions_need_no_encoder(without_the_extra):
    without_the_extra()
    log = {"text": ["I have lost my card", "hi"], "old": ["a", "a"], "new": ["b", "a"]}
    assert len(certify.sample(log=log, prediction_column="old", candidate_column="new")) == 1
    rows = np.random.default_rng(0).normal(size=(500, 3))
    model = certify.fit(rows[:10] + 3, rows[10:], kernel="linear", encoder="our own")
    assert (model.encoder, model.about) == (None, {"encoder": "our own"})
    with pytest.raises(InputError, match="--encoder"):  # a label is never loaded
        model.fires(["I have lost my card"])


def test_a_missing_extra_or_model_gets_one_error(run, without_the_extra):
    missing = run(*FIT.split(), "--encoder", "org/missing", "-o", "m.npz")
    assert (missing.exit_code, "Cannot load the encoder org/missing" in missing.stderr) == (2, True)
    without_the_extra()
    refused = run(*FIT.split(), "-o", "m.npz")
    assert (refused.exit_code, "`text` extra" in refused.stderr) == (2, True)


def test_texts_are_not_mixed_with_numbers_of_an_unknown_encoder():
    legacy = rows_of([line["text"] for line in read("train.csv")], "org/other")
    with pytest.raises(InputError, match="--encoder"):
        certify.fit("examples.txt", legacy)
    with pytest.raises(InputError, match="--encoder"):
        certify.fit(legacy[:10], "train.csv")
    earlier = certify.fit(legacy[:10], legacy[10:], kernel="linear")
    with pytest.raises(InputError, match="--encoder"):
        certify.fit("examples.txt", "train.csv", after=earlier)
    model = certify.fit("examples.txt", legacy, kernel="linear", encoder="org/other")
    assert model.fires([TOPICS["lost"]]).all()


def test_rows_of_embed_give_their_encoder_and_refuse_another(run, ok):
    ok("embed train.csv --encoder org/other -o train.parquet")
    ok(FIT.replace("train.csv", "train.parquet"), "-o", "other.npz")
    assert certify.load("other.npz").encoder.name == "org/other"
    ok(f"{FIT} -o m.npz")
    for command in (
        "check m.npz --legacy train.parquet",
        "check m.npz --encoder org/other",
        "apply m.npz other.npz --log log.csv -o out.csv",
        f"{FIT} --after m.npz --encoder org/other -o second.npz",
    ):
        result = run(*command.split())
        assert (result.exit_code, "org/other" in result.stderr) == (2, True), command


def test_changed_weights_are_refused_and_a_moved_folder_is_not(run, ok):
    ok(f"{FIT} -o m.npz --encoder", folder("ours", seed=1))
    check = "check m.npz --new new.txt"
    ok(check)
    Path("ours/README.md").write_text("Notes change no weight.")
    ok(check)
    shutil.copytree("ours", "moved")
    folder("ours", seed=22)
    changed = run(*check.split())  # though every text is in the cache
    assert (changed.exit_code, "has changed" in changed.stderr) == (2, True)
    ok(f"{check} --encoder moved")


@pytest.mark.parametrize(
    ("prompts", "default", "used"),
    [
        ({"task": "classify: "}, "task", "classify: "),
        ({"query": "query: ", "document": "passage: "}, None, "query: "),
        ({"query": "search for: ", "document": ""}, None, ""),
    ],
)
def test_the_models_own_prompt_is_used(prompts, default, used):
    name = folder("ours", seed="a/b", prompts=prompts, default=default)
    rows = certify.embed(["lost card"], encoder=Path(name))["embedding"].to_pylist()
    assert np.array_equal(rows, rows_of(["lost card"], "a/b", used))


def test_a_full_cache_needs_no_library_and_holds_no_text(ok, without_the_extra):
    ok(f"{FIT} -o first.npz")
    without_the_extra("cache")
    assert "Loading" not in ok(f"{FIT} -o second.npz").stderr
    assert certify.load("first.npz").digest == certify.load("second.npz").digest
    assert not any(b"stolen" in path.read_bytes() for path in Path("cache").iterdir())


def test_an_interrupted_run_keeps_its_work(monkeypatch):
    monkeypatch.setattr(texts, "_TEXTS_AT_ONCE", 100)
    plain = Fake.encode

    def interrupted(self, *arguments, **keywords):
        if len(Fake.read) > 300:
            raise KeyboardInterrupt
        return plain(self, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Fake, "encode", interrupted)
        with pytest.raises(KeyboardInterrupt):
            certify.embed("train.csv", "train.parquet")
    assert not Path("train.parquet").exists()
    Fake.read.clear()
    assert certify.embed("train.csv").num_rows == 800
    assert len(Fake.read) == 500


def test_two_runs_at_once_get_the_same_rows(monkeypatch):
    monkeypatch.setattr(Fake, "noise", 1e-7)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(certify.embed, ["train.csv"] * 2)
    assert first.equals(second)


def test_a_cache_that_is_off_leaves_nothing_and_a_damaged_one_is_named(monkeypatch):
    rows = open_rows("examples.txt", "support")
    for path in Path("cache").iterdir():
        with sqlite3.connect(path) as database:
            database.execute("DELETE FROM rows")
    with pytest.raises(InputError, match="CERTIFY_CACHE"):
        rows.load()
    shutil.rmtree("cache")
    monkeypatch.setenv("CERTIFY_CACHE", "off")
    before = set(Path().iterdir())
    assert certify.embed("examples.txt").num_rows == 10
    assert set(Path().iterdir()) == before


def test_odd_messages_are_kept_and_counted():
    messages = ["", None, "word " * 31, "word " * 32, "word " * 32, "卡丢了 🙂", "NA", " 3.0 "]
    for _ in ("fresh", "cached"):
        with pytest.warns(UserWarning, match="of the 8") as caught:
            table = certify.embed(messages)
        assert [str(each.message)[:6] for each in caught] == ["2 of t", "2 of t"]
        assert np.array_equal(table["embedding"].to_pylist(), rows_of([m or "" for m in messages]))
    assert open_rows(table, "log").notes == open_rows(pd.Series(messages), "log").notes


def test_sheets_and_certificates_outlast_noise_and_the_encoder(ok, monkeypatch, without_the_extra):
    monkeypatch.setenv("CERTIFY_CACHE", "off")
    monkeypatch.setattr(Fake, "noise", 3e-8)
    ok(f"{FIT} -o m.npz")
    ok("sample m.npz --log log.csv -o sheet.csv")
    ok("check m.npz --new new.txt --legacy train.csv --label-column label -o check.json")
    for name in ("log.csv", "train.csv", "new.txt"):
        ok(f"embed {name} -o {name[:-4]}.parquet")
    unanswered = read("sheet.csv")
    answer("sheet.csv")
    ok("audit --min-retention 0.9 m.npz --log log.csv --answers sheet.csv -o texts.json")
    without_the_extra()
    ok("sample m.npz --log log.parquet -o again.csv")
    assert read("again.csv") == unanswered
    ok("audit --min-retention 0.9 m.npz --log log.parquet --answers sheet.csv -o rows.json")
    first, second = (json.loads(Path(name).read_text()) for name in ("texts.json", "rows.json"))
    for each in (first, second):
        del each["checksum"], each["log"]["files"]
    assert first == second
    ok("verify texts.json m.npz --log log.parquet --answers sheet.csv")
    ok("verify check.json m.npz --new new.parquet --legacy train.parquet --label-column label")


@pytest.mark.parametrize("embedded", [False, True])
def test_an_example_is_known_by_its_text_whatever_the_noise(monkeypatch, embedded):
    model = certify.fit("examples.txt", "train.csv", kernel="linear")
    monkeypatch.setenv("CERTIFY_CACHE", "off")
    monkeypatch.setattr(Fake, "noise", 0.02)
    new = Path("examples.txt").read_text().splitlines()
    certificate = certify.check(model, new=certify.embed(new) if embedded else new)
    assert certificate.recall.lower == 0


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_apply_keeps_the_table_and_adds_the_answers(ok, suffix):
    ok(f"{FIT} -o m.npz")
    lines = [
        {"id": "007", "text": 'stolen card missing wallet, "now"\nplease', "predicted": "bill"},
        {"id": "008", "text": "pay my bill", "predicted": "1.10"},
        {"id": "009", "text": "", "predicted": ""},
    ]
    write("in.csv", lines)
    assert "answers 1" in ok(f"apply m.npz --log in.csv -o out{suffix}").stdout
    if suffix == ".parquet":
        found = parquet.read_table("out.parquet").to_pylist()
    elif suffix == ".jsonl":
        found = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    else:
        separator = "\t" if suffix == ".tsv" else ","
        found = pd.read_csv(f"out{suffix}", sep=separator, dtype=str, keep_default_na=False)
        found = found.to_dict("records")
    assert found == [x | {"answer": a} for x, a in zip(lines, ["lost", "1.10", ""], strict=True)]


def test_apply_takes_numbers_stacks_and_nested_answers():
    first = {"support": [[1, 0]], "kernel": "linear", "theta": 0.5, "support_labels": ["a"]}
    mend = {"support": [[0, 1]], "kernel": "linear", "theta": 0.5}
    mend |= {"when_predicted": "x", "target": "b"}
    rows = [[1, 0], [0, 1], [0, 1]]
    assert certify.apply(first, np.array(rows)).to_pydict() == {
        "row": [0, 1, 2],
        "answer": ["a", "", ""],
    }
    records = [{"v": row, "old": {"name": name}} for row, name in zip(rows, "xxy", strict=True)]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    certify.apply([first, mend], "in.jsonl", "out.jsonl", prediction_column="old.name")
    found = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert found == [each | {"answer": a} for each, a in zip(records, "aby", strict=True)]
    with pytest.raises(InputError, match="--prediction-column"):
        certify.apply(mend, "in.jsonl")
    timed = pd.DataFrame({"v": rows[:1], "at": [pd.Timestamp("2026-03-02 08:00:00.000000001")]})
    certify.apply(first, timed, "timed.jsonl")
    assert "08:00:00.000000001" in Path("timed.jsonl").read_text()
    with pytest.raises(InputError, match="'answer' already"):
        certify.apply(first, "out.jsonl")


def test_a_damaged_record_of_the_encoder_is_refused():
    arrays = dict(certify.fit("examples.txt", "train.csv", kernel="linear").arrays)
    with pytest.raises(InputError, match="damaged"):
        certify.load(arrays | {"encoder_record": '{"name": "a/b"}'})


def test_dask_embeds_as_one_machine_does(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("CERTIFY_CACHE", "off")
    model, settings = certify.fit("examples.txt", "train.csv", kernel="linear"), {"n_workers": 1}
    alone = certify.apply(model, "log.csv")
    plain, threads = Fake.encode, set()

    def watched(self, *arguments, **keywords):
        threads.add(threading.current_thread().name)
        return plain(self, *arguments, **keywords)

    monkeypatch.setattr(Fake, "encode", watched)
    with distributed.LocalCluster(
        processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None, **settings
    ) as cluster:
        workers = certify.Workers(dask=cluster.scheduler_address)
        assert certify.apply(model, "log.csv", workers=workers).equals(alone)
    assert {"Dask" in name for name in threads} == {True}


def test_a_known_encoder_leaves_no_doubt_and_plain_numbers_do(monkeypatch):
    from certify.training import doubts

    monkeypatch.setattr(doubts, "_other_encoders", lambda samples: "They look unlike.")
    model = certify.fit("examples.txt", "train.csv", new="new.txt", kernel="linear")
    assert "They look unlike." not in model.notes
    model.save("m.npz")
    numbers = rows_of(Path("new.txt").read_text().splitlines())
    for new, doubted in ((None, False), ("new.txt", False), (numbers, True)):
        assert ("encoder" in certify.check("m.npz", new=new, episodes=1).doubts) == doubted
    assert "encoder" not in certify.audit(model, log="log.csv").doubts
    assert "encoder" in certify.audit(model, log=numbers).doubts


def test_an_obvious_column_of_classes_is_used():
    assert open_rows("train.csv", "legacy").labels.names == ("bill", "loan")
    for labels in ({"label": ["a", ""]}, {"label": ["a", "b"], "intent": ["c", "d"]}):
        assert open_rows({"text": ["one", "two"], **labels}, "legacy").labels is None
