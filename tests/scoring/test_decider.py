import numpy as np
import pytest
from worlds import WIDTH, axis_model

import certify
from certify.files.values import as_labels
from certify.scoring.decider import Batch, Stack, clear_above, noise_margin


def patch(axis, **keys):
    return certify.load(axis_model(axis=axis, **keys)).decider


def rows(*firsts):
    return np.array([[*values, *[0] * (WIDTH - len(values))] for values in firsts], float)


def test_a_score_at_theta_fires_but_is_in_doubt():
    found = patch(0).decide(Batch(rows([4], [3], [2])))
    assert found.sure.tolist() == [True, False, False]
    assert found.possible.tolist() == [True, True, False]
    assert found.settled.tolist() == [True, False, True]
    assert found.answers.tolist() == [0, 0, -1]


def test_the_margin_puts_both_sides_of_theta_in_doubt():
    batch = Batch(rows([3.001], [3.0001], [2.9999], [2.999]))
    assert patch(0).decide(batch).settled.all()
    found = patch(0).clear().decide(batch)
    assert found.settled.tolist() == [True, False, False, True]
    assert found.answers.tolist() == [0, 0, -1, -1]


def test_two_tied_classes_leave_the_answer_unsettled():
    keys = {"support": 5 * np.eye(WIDTH)[:2], "support_labels": ["a", "b"]}
    found = certify.load(axis_model() | keys).decider.decide(Batch(rows([4, 4], [4, 5], [5, 0])))
    assert (found.sure.all(), found.settled.tolist()) == (True, [False, True, True])
    assert found.answers[1:].tolist() == [1, 0]


def test_an_error_patch_sees_the_answers_of_the_patches_before_it():
    stack = Stack(
        (
            patch(0, support_labels=["fox"]),
            patch(1, when_predicted="fox", target="wolf"),
            patch(2, when_predicted="cat", target="dog"),
        )
    )
    batch = rows([4], [4, 4], [0, 4], [0, 0, 4], [4, 0, 4], [3, 4])
    found = stack.decide(Batch(batch, as_labels(["cat"] * 6, "predictions")))
    answers = [stack.outputs[at] if at >= 0 else None for at in found.answers]
    assert answers == ["fox", "wolf", None, "dog", "fox", "wolf"]
    assert found.settled.tolist() == [True] * 5 + [False]


@pytest.mark.parametrize("keys", [{}, {"kernel": "gaussian", "gamma": 0.1}])
@pytest.mark.parametrize("level", [-2.0, 1e-9, 0.3, 0.999, 4.9, 5.0, 7.0])
def test_theta_stands_a_whole_margin_above_the_level(keys, level):
    corrector = certify.load(axis_model() | keys).corrector
    theta = clear_above(corrector, level)
    assert level < theta - noise_margin(corrector, theta) < level + 1e-2
