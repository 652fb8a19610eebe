"""The tutorial's commands with the real default encoder. They need the `text` extra and the hub."""

import csv
import importlib.util
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import certify

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("sentence_transformers"), reason="needs the `text` extra"
)
# Each must exit with 0. A sheet is answered from truth.csv as soon as it is written.
COMMANDS = """
certify discover --log log.csv --legacy train.csv --label-column label -o found.csv
certify fit --support examples.txt --target lost_card --legacy train.csv --log log.csv -o model.npz
certify sample model.npz --log log.csv -o sheet.csv
certify audit model.npz --log log.csv --answers sheet.csv -o audit.json
certify check model.npz --new held_out.txt
certify export model.npz -o patch.onnx
certify apply model.npz --log log.csv -o answers.csv
certify embed log.csv -o log.parquet
certify verify audit.json model.npz --log log.parquet --answers sheet.csv --export patch.onnx
"""


def read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def answer(sheet):
    truth, lines = {line["id"]: line["label"] for line in read("truth.csv")}, read(sheet)
    with open(sheet, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(line | {"label": truth[line["id"]]} for line in lines)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("tutorial"))
        patch.setenv("CERTIFY_CACHE", os.path.abspath("cache"))
        patch.setattr(sys, "argv", ["make_texts.py", "."])
        runpy.run_path(Path(__file__).parents[1] / "examples" / "make_texts.py")
        yield


def test_the_commands_certify_a_patch_that_helps(run):
    for line in COMMANDS.strip().splitlines():
        words = shlex.split(line)[1:]
        result = run(*words)
        assert result.exit_code == 0, f"{line}\n{result.output}"
        if words[0] == "sample":
            answer(words[-1])
    pairs = zip(read("answers.csv"), read("truth.csv"), strict=True)
    gain = sum((a["answer"] == t["label"]) - (a["predicted"] == t["label"]) for a, t in pairs)
    assert gain > 40
    # Everything is cached by now.
    code = (
        "import sys, certify; certify.apply('model.npz', 'log.csv'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_rows_are_the_librarys_own_and_a_folder_is_the_same_encoder():
    from sentence_transformers import SentenceTransformer

    library = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    texts = ["", "Где моя карта?", *("card " * count for count in (1, 200, 254, 255, 5_000))]
    with pytest.warns(UserWarning, match="of the 7") as caught:
        table = certify.embed(texts)
    assert [str(each.message)[0] for each in caught] == ["2", "1"]
    assert np.abs(table["embedding"].to_pylist() - library.encode(texts)).max() < 1e-5

    model = certify.fit("examples.txt", "train.csv", kernel="linear")
    assert len(model.encoder.revision) == 40
    library.save("copy")
    assert certify.apply(model, ["my card is gone"], encoder="copy").num_rows == 1
    library.max_seq_length = 128
    library.save("copy")
    with pytest.raises(certify.InputError, match="gives other rows"):
        certify.apply(model, ["my card is gone"], encoder="copy")

    shutil.copytree("copy", "custom")
    modules = Path("custom/modules.json")
    modules.write_text(modules.read_text().replace(': "sentence_transformers', ': "own'))
    with pytest.raises(certify.InputError, match="no code of its own"):
        certify.embed(["hello"], encoder="custom")
