import json
from collections import defaultdict

import pytest

from certify.base.workers import Workers
from certify.bounds import lemma, mean_error, sharp
from certify.jobs.simulate import simulate
from certify.paper.worlds import KERNELS, configurations

BALL = ("simulate", "--kernel", "linear", "--distribution", "ball")


def test_every_statement_is_tested_and_respected_under_every_kernel():
    run = simulate(configurations("quick"), 200, 0, Workers(1))
    tested = defaultdict(set)
    for outcome in run.outcomes:
        for comparison in outcome.comparisons:
            assert (comparison.status == "vacuous") == (comparison.bound == 0)
            if comparison.status == "respected":
                tested[outcome.configuration.kernel].add(comparison.statement)
    assert run.violated == 0
    assert run.vacuous > 0
    assert [len(tested[kernel]) for kernel in KERNELS] == [22, 17, 17, 17, 17]


def _scaled(function, factor):
    return lambda *arguments: function(*arguments) * factor


@pytest.mark.parametrize(
    ("module", "name", "spoil", "statement"),
    [
        (lemma, "squared_error_upper", lambda f: _scaled(f, 0.7), "Theorem 1, upper"),
        (lemma, "power_tail", lambda f: lambda cap, s: f(cap, s) / 100, "Lemma 1, orthogonal"),
        (mean_error, "rho_upper", lambda f: _scaled(f, 0.9), "shortfall ρ"),
        (mean_error, "tau_upper", lambda f: _scaled(f, 0.6), "shortfall τ"),
        (sharp, "projection_ball", lambda f: lambda d, rho, tau: d, "projection"),
        (sharp, "projection_ball", lambda f: lambda d, rho, tau: d, "sharp recall"),
        (sharp, "mass_between", lambda f: _scaled(f, 0.7), "sharp retention"),
    ],
)
def test_a_wrong_formula_is_caught(monkeypatch, module, name, spoil, statement):
    monkeypatch.setattr(module, name, spoil(getattr(module, name)))
    run = simulate(configurations("quick", ("ball",), ("linear",)), 4000, 0, Workers(1))
    caught = {c.statement for o in run.outcomes for c in o.comparisons if c.status == "violated"}
    assert statement in caught


def test_only_the_printed_formulas_fail(run, tmp_path):
    sound = run(*BALL)
    assert (sound.exit_code, "No violation" in sound.stdout) == (0, True)
    result = run(*BALL, "--printed", "--plot", tmp_path / "plot.png")
    assert result.exit_code == 1
    assert "(10) as printed claims" in result.stdout
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    outcomes = json.loads(run(*BALL, "--printed", "--format", "json").stdout)["outcomes"]
    violated = [c for o in outcomes for c in o["comparisons"] if c["status"] == "violated"]
    assert {c["family"] for c in violated} == {"printed"}
    assert all(c["low"] <= c["rate"] <= c["high"] < c["bound"] for c in violated)


def test_the_result_depends_on_the_seed_alone(run):
    def output(*flags):
        return run(*BALL, "--episodes", 3000, "--format", "json", *flags).stdout

    first = output("--jobs", 1)
    assert first == output("--jobs", 3)
    assert json.loads(first)["outcomes"] != json.loads(output("--seed", 1))["outcomes"]
    distributed = pytest.importorskip("distributed")
    settings = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster:
        assert first == output("--dask", cluster.scheduler_address)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--episodes", 0), "1 or more"),
        (("--distribution", "sphere"), "half-ball"),
        (("--seed", -1), "0 or more"),
        (("--episodes", 10**9), "above the limit"),
        (("--plot", "plot.txt"), ".png, .svg or .pdf"),
        (("--plot", "no/such/folder/plot.png"), "folder does not exist"),
    ],
)
def test_bad_flags_are_refused(run, flags, message):
    result = run("simulate", *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
