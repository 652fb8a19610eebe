"""Small models of every feature space, and ways to run and to edit their exports."""

import hashlib
import json
from functools import cache

import numpy as np
import pytest
from certificate_kinds import classes, plain, rows
from plain import plain_fit

import certify
from certify.record.parts import checksum

SPACES = {
    "linear": {},
    "whitened": {"whiten": True},
    "scaled and whitened": {"scale": True, "whiten": True},
    "cosine": {"kernel": "cosine"},
    "whitened cosine": {"kernel": "cosine", "whiten": True},
    "polynomial": {"kernel": "polynomial", "degree": 3, "whiten": True},
    "gaussian": {"kernel": "gaussian", "whiten": True},
    "laplacian": {"kernel": "laplacian", "scale": True},
    "city block": {"kernel": "laplacian", "norm": "l1"},
    "fourier": {"kernel": "gaussian", "map": "fourier", "features": 50},
    "sketch": {"kernel": "polynomial", "degree": 2, "map": "sketch", "features": 64},
    "padded sketch": {"kernel": "polynomial", "degree": 3, "map": "sketch", "features": 21},
    "nystroem": {"kernel": "laplacian", "norm": "l1", "map": "nystroem", "features": 30},
    "rivals": {"kernel": "rivals"},
    "contrast": {"kernel": "contrast", "whiten": True},
}
LINEAR = ("linear", "whitened", "scaled and whitened", "cosine")


@cache
def in_space(name):
    legacy, labels = rows(700, 5) + 1, np.arange(700) % 5
    legacy[np.arange(700), labels + 1] += 3
    options = {"legacy_labels": labels, "min_retention": 0.95, **SPACES[name]}
    return plain_fit(rows(10, 3, 0, 6), legacy, **options)


def mending(confused, target, axis):
    keys = plain(support=rows(6, axis, axis, 6), theta=1.0, legacy=None, new=None)
    return certify.load(keys | {"when_predicted": confused, "target": target})


def mixed_stack():
    """The second patch mends an answer of the first, and the third one of the second."""
    return [certify.load(classes()), mending("a", "c", 2), mending("c", "d", 3)]


def session(path):
    return pytest.importorskip("onnxruntime").InferenceSession(str(path))


def served(path, embeddings, predictions=None):
    given = {} if predictions is None else {"prediction": np.array(predictions, object)}
    return session(path).run(None, {"embedding": embeddings.astype(np.float32)} | given)


def edit_onnx(path, change, *, reseal=True):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(path)
    change(model)
    if reseal:
        del model.metadata_props[-1]
        digest = hashlib.sha256(model.SerializeToString()).hexdigest()
        model.metadata_props.add(key="checksum", value=digest)
    onnx.save(model, path)


def edit_json(path, change, *, reseal=True):
    document = json.loads(path.read_text("utf-8"))
    change(document)
    path.write_text(json.dumps(document | {"checksum": checksum(document)} if reseal else document))
