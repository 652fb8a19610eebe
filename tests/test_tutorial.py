"""The tutorial's commands with the real default encoder. They need the `text` extra and the hub."""

import csv
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import numpy as np
import pytest

import certify

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("sentence_transformers"), reason="needs the `text` extra"
)


def read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module", autouse=True)
def followed(tmp_path_factory):
    """It leaves the tests in the tutorial's folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("tutorial"))
        patch.setenv("CERTIFY_CACHE", str(folder / "cache"))
        manual.follow(manual.ROOT / "docs" / "tutorial.md", folder)
        yield


def test_the_tutorials_patch_helps():
    truth = {line["id"]: line["label"] for line in read("truth.csv")}
    lines = [(line, truth[line["id"]]) for line in read("answers.csv")]
    assert sum((a["answer"] == label) - (a["predicted"] == label) for a, label in lines) > 40
    # Everything is cached by now.
    code = "import sys, certify; certify.apply('lost_card/model.npz', 'log.csv'); "
    code += "print('torch' in sys.modules)"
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
