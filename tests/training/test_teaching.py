"""Teaching a patch from answered sheets, and auditing it afterwards on the same log."""

import numpy as np
import pandas as pd
import pytest
from worlds import traffic

import certify
from certify import InputError
from certify.jobs.teach import Teacher
from certify.scoring.kernels import Gaussian
from certify.scoring.space import Space
from certify.training.lesson import NO, Lesson
from certify.training.teaching import asking_order, weigh

WIDTH = 8
NEIGHBOUR = 4 * np.eye(WIDTH)[1]  # a class that the log has and the legacy rows lack


class World:
    def __init__(self, seed=0, rows=6000):
        rng = np.random.default_rng(seed)
        self.support = traffic(rng, 5, axis=0, width=WIDTH)
        self.legacy, self.log = traffic(rng, 1500, width=WIDTH), traffic(rng, rows, width=WIDTH)
        self.kind = rng.choice(3, rows, p=[0.96, 0.025, 0.015])
        self.log[self.kind > 0, 0] += 5
        self.log[self.kind == 2] += NEIGHBOUR

    def fit(self, **options):
        options = {"target": "refund", "prevalence": 0.02, "kernel": "linear"} | options
        return certify.fit(self.support, self.legacy, **options)

    def answer(self, sheet):
        for line in sheet:
            line["correct"] = "yes" if self.kind[line["row"]] == 1 else "no"
        return sheet

    def answered(self, model, rows=40, **options):
        return self.answer(certify.sample(model, **{"log": self.log} | options, rows=rows))

    def taught(self, rounds=3, **options):
        teacher, sheets = Teacher(self.support, self.legacy, log=self.log, **options), []
        found = [teacher.learn()]
        for _ in range(rounds):
            sheets.append(self.answer(teacher.sheet()))
            found.append(teacher.learn(sheets))
        return found, sheets

    def net(self, model):
        fires = model.fires(self.log)
        return int((fires & (self.kind == 1)).sum() - (fires & (self.kind != 1)).sum())


def rows_of(*sheets):
    return [line["row"] for sheet in sheets for line in sheet]


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.fixture(scope="module")
def sheet(world):
    return world.answered(world.fit())


@pytest.fixture(scope="module")
def rounds(world):
    return world.taught(target="refund")


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear"},
        {"kernel": "contrast"},
        {"kernel": "gaussian", "map": "fourier", "features": 256},
        {},
    ],
)
def test_forty_answers_part_a_class_from_a_neighbour_that_the_legacy_rows_lack(world, options):
    (first, *_, last), _ = world.taught(4, **options)
    assert world.net(last.model) > 1.25 * world.net(first.model)


@pytest.mark.parametrize(
    ("legacy", "options"),
    [
        (299, {}),
        (299, {"kernel": "linear"}),
        (900, {"kernel": lambda rows, others: rows @ others.T}),
    ],
)
def test_few_legacy_rows_and_a_callable_kernel_are_taught(legacy, options):
    small = World(rows=1500)
    small.legacy, small.kind[small.kind == 2] = small.legacy[:legacy], 1
    assert small.net(small.taught(2, **options)[0][-1].model) > 0.7 * small.kind.sum()


def test_rows_far_from_zero_are_taught_as_well(world):
    moved = World()
    for rows in (moved.support, moved.legacy, moved.log):
        rows[:, 0] += 1000
    here, there = (each.taught(1, kernel="linear")[0][-1].model for each in (world, moved))
    np.testing.assert_array_equal(here.fires(world.log), there.fires(moved.log))


def test_left_out_scores_are_those_of_a_regression_without_the_row():
    rng, space = np.random.default_rng(0), Space(Gaussian(0.2))
    support, answered, centres = (rng.normal(size=(count, 3)) for count in (4, 6, 9))
    classes, none = np.array([0, NO] * 3), support[:0]
    lesson = Lesson(answered, classes, 6, none, None, np.zeros(0, bool), None, (), ())
    found = weigh(space, support, np.zeros(4, int), lesson, centres, guess=True)
    rows, targets = np.r_[support, answered, centres], np.r_[[1] * 4, classes == 0, [0] * 9]
    gram = space.gram(rows, rows)
    noise = (targets - gram @ found.weights[:, 0]) / found.weights[:, 0]
    assert (noise > 0).all()
    scores = []
    for row in range(10):
        rest = np.arange(19) != row
        system = (gram + np.diag(noise))[np.ix_(rest, rest)]
        scores.append(gram[row, rest] @ np.linalg.solve(system, targets[rest]))
    np.testing.assert_allclose(found.wanted, np.array(scores)[targets[:10] == 1])
    np.testing.assert_allclose(found.rejected, np.array(scores)[targets[:10] == 0])


def test_one_question_in_ten_probes_the_rows_far_above_the_threshold():
    margins = np.r_[np.linspace(-1, -0.001, 500), np.full(100, 9.0)]
    asked = margins[asking_order(margins)[:30]]
    assert np.flatnonzero(asked > 0).tolist() == [9, 19, 29]
    assert asked.min() > -0.06


def test_the_teacher_gives_the_models_and_sheets_of_fit_and_sample(world, rounds):
    (found, sheets), given = rounds, {"log": world.log, "target": "refund"}
    for count in (0, 2):
        model = certify.fit(world.support, world.legacy, answers=sheets[:count], **given)
        assert model.digest == found[count].model.digest
        assert world.answered(model, None, teach=True).lines == sheets[count].lines
    assert len(set(rows_of(*sheets))) == 30


def test_the_teacher_stops_when_answers_change_nothing():
    clear = World()
    clear.log[clear.kind == 2] = clear.log[clear.kind == 2] / 3 - 2
    clear.log[clear.kind == 1, 0] += 5
    clear.support[:, 0] += 5
    found, _ = clear.taught(3, kernel="linear")
    assert [each.helps for each in found] == [True, True, False, False]
    assert found[0].changed is None


def test_the_rest_of_the_log_has_no_say_and_is_all_that_the_audit_counts(world, rounds, tmp_path):
    found, sheets = rounds
    found[-1].model.save(tmp_path / "taught.npz")
    taught = certify.load(tmp_path / "taught.npz")
    later = world.answered(taught, 1000)
    audit = certify.audit(taught, log=world.log, answers=later, min_retention=0.9)
    assert (audit.verdict, audit.observed.rows) == ("certified", 3000)

    other = World()
    other.log[rows_of(later)] *= -1
    again, same = other.taught(target="refund")
    assert (again[-1].model.digest, rows_of(*same)) == (taught.digest, rows_of(*sheets))
    with pytest.raises(InputError, match="picked by its score"):
        certify.audit(taught, log=world.log, answers=sheets[0])


def test_whole_groups_are_set_aside_and_other_flags_are_refused(world):
    log = pd.DataFrame({"embedding": list(world.log), "user_id": np.arange(6000) % 300})
    sheet = world.answered(world.fit(), 20, log=log, teach=True)
    taught = world.fit(log=log, answers=sheet)
    later = certify.sample(taught, log=log, rows=1000)
    assert not {*log.user_id[rows_of(sheet)]} & {*log.user_id[rows_of(later)]}
    assert certify.audit(taught, log=log).observed.rows == 3000
    with pytest.raises(InputError, match="another part of the log"):
        world.fit(log=log, answers=sheet, independent_rows=True)
    with pytest.raises(InputError, match="too few groups"):
        certify.sample(world.fit(), log=log.assign(user_id=7), teach=True)


def test_a_sheet_still_teaches_after_the_log_has_grown(world):
    sheet = world.answered(world.fit(), 20, log=world.log[:4000], teach=True)
    taught = world.fit(log=world.log, answers=sheet)
    assert not {*rows_of(sheet)} & {*rows_of(certify.sample(taught, log=world.log, rows=1000))}


def test_no_message_is_asked_twice(world):
    log, model = np.tile(world.log[:1000], (4, 1)), world.fit()
    first = certify.sample(model, log=log, teach=True, independent_rows=True)
    second = certify.sample(model, log=log, teach=True, independent_rows=True, answers=first)
    assert len({row % 1000 for row in rows_of(first, second)}) == 20


def test_a_taught_patch_is_checked_without_the_theorem_and_exports_what_it_says(
    world, rounds, tmp_path
):
    model = rounds[0][-1].model
    new = traffic(np.random.default_rng(1), 300, axis=0, width=WIDTH)
    bounds = certify.check(model, new=new, episodes=20).recall.bounds
    assert (bounds["theorem"].status, bounds["measured"].status) == ("unavailable", "ok")
    held = model.corrector.taught.rows
    assert not (held[:, None] == world.legacy).all(axis=2).any()
    with pytest.warns(UserWarning, match=f"{len(held)} rows of the log that taught it"):
        model.save(tmp_path / "bare.npz", evidence=False)


def test_an_audit_sheet_teaches_too_and_its_prefix_is_left_out(world, sheet):
    taught = world.fit(log=world.log, answers=sheet)
    assert world.net(taught) > world.net(world.fit())
    later = world.answered(taught)
    assert not {*rows_of(sheet)} & {*rows_of(later)}
    audit = certify.audit(taught, log=world.log, answers=later, min_retention=0.9)
    assert audit.verdict == "certified"
    # The sheet showed 40 of about 240 changed rows, so about a sixth of the log goes.
    assert 4400 < audit.observed.rows < 5500


def test_rows_that_gave_the_prevalence_are_left_out_too(world):
    model = world.fit(prevalence=None, log=world.log)
    assert model.provenance.record.prevalence == pytest.approx(0.04, rel=0.3)
    assert certify.audit(model, log=world.log).observed.rows == 4500


def test_a_sheet_from_before_the_class_was_named_teaches_it(world):
    sheet = world.answered(world.fit(target=None))
    named, unnamed = (world.fit(target=t, log=world.log, answers=sheet) for t in ("refund", None))
    assert (named.classes, named.theta) == (("refund",), unnamed.theta)


def test_labels_teach_several_classes_apart(world):
    support = np.concatenate([world.support, world.support + NEIGHBOUR / 8])
    options = {"support_labels": ["refund"] * 5 + ["fee"] * 5, "log": world.log}
    first = certify.fit(support, world.legacy, **options)
    sheet = certify.sample(first, log=world.log, teach=True, rows=40)
    truth = np.array(["(neither)", "refund", "fee"])[world.kind]
    for line in sheet:
        line["label"] = truth[line["row"]]
    taught = certify.fit(support, world.legacy, answers=sheet, **options)
    (_, before), (fee, after) = (
        [(model.winners(world.log)[truth == n] == at).mean() for at, n in enumerate(model.classes)]
        for model in (first, taught)
    )
    assert fee > 0.9
    assert after > before + 0.15


@pytest.mark.parametrize(("kernel", "side"), [("auto", 1), ("linear", 1), ("linear", -1)])
def test_answers_about_the_commoner_class_do_not_crowd_out_the_rarer(kernel, side):
    two = World(3)
    fees = traffic(np.random.default_rng(12), 5, axis=0, width=WIDTH) + NEIGHBOUR
    fees[:, 0] *= side
    two.log[two.kind == 2, 0] *= side
    labels, truth = ["refund"] * 5 + ["fee"] * 5, np.array(["(neither)", "refund", "fee"])[two.kind]
    teacher = Teacher(
        np.r_[two.support, fees], two.legacy, support_labels=labels, log=two.log, kernel=kernel
    )
    sheet = teacher.sheet(40)
    for line in sheet:
        line["label"] = truth[line["row"]]
    taught = teacher.learn([sheet]).model
    for at, name in enumerate(taught.classes):
        assert (taught.winners(two.log)[truth == name] == at).mean() > 0.8


def test_a_later_patch_of_a_stack_is_taught(world):
    first = certify.fit(world.support[:, ::-1], world.legacy, target="other", prevalence=0.001)
    found, sheets = world.taught(2, target="refund", after=first, kernel="linear")
    stack = [first, found[-1].model]
    assert {line["proposed"] for line in sheets[-1]} == {"refund"}
    assert certify.audit(stack, log=world.log, answers=world.answered(stack)).verdict == "certified"


def test_a_sheet_that_uses_up_the_log_is_reported(world):
    taught = world.fit(log=world.log, answers=world.answered(world.fit(), rows=1000))
    assert any("later log" in note for note in taught.notes)


def test_what_cannot_teach_is_refused(world, sheet):
    blank = certify.sample(world.fit(), log=world.log)
    for options, cause in (
        ({"answers": blank}, "no answers yet"),
        ({"answers": sheet, "target": None}, "has no name"),
        ({"answers": sheet, "log": World(1).log}, "another log"),
    ):
        with pytest.raises(InputError, match=cause):
            world.fit(**{"log": world.log} | options)
    with pytest.raises(InputError, match="both teach"):
        certify.fit(world.support, world.log, target="refund", log=world.log, answers=sheet)
    with pytest.raises(InputError, match="Only a patch"):
        certify.sample(log={"a": [1], "b": [2]}, candidate_column="b", teach=True)


def test_the_commands_teach_an_error_patch_from_training_rows(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)

    def save(name, rows, **columns):
        pd.DataFrame(rows).add_prefix("x").assign(**columns).to_csv(name, index=False)

    def animals(dogs):
        return traffic(rng, len(dogs)) + 4 * np.outer(dogs, np.eye(6)[0])

    dogs, mistaken = np.arange(200) % 2 == 1, rng.random(3000) < 0.1
    save("mistakes.csv", animals(np.ones(5)))
    save("train.csv", animals(2 * dogs), animal=np.where(dogs, "dog", "cat"))
    save("log.csv", animals(mistaken), answer=np.where(np.arange(3000) % 5, "cat", "dog"))
    fit = ["fit", "--support", "mistakes.csv", "--legacy", "train.csv", "--label-column", "animal"]
    fit += ["--when-predicted", "cat", "--target", "dog"]
    log = ["--log", "log.csv", "--prediction-column", "answer"]

    def label(model, name, *flags):
        assert run("sample", model, *log, *flags, "-o", name).exit_code == 0
        lines = pd.read_csv(name)
        assert set(lines.current) == {"cat"}
        lines.assign(label=np.where(mistaken[lines.row], "dog", "cat")).to_csv(name, index=False)

    assert "--teach" in run(*fit, "-o", "first.npz").stdout
    label("first.npz", "a.csv", "--teach")
    assert "confirmed" in run(*fit, *log, "--answers", "a.csv", "-o", "second.npz").stdout
    label("second.npz", "b.csv")
    audit = run("audit", "second.npz", *log, "--answers", "b.csv", "--min-retention", 0.9)
    assert audit.exit_code == 0
