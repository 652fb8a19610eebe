"""Break the gate and the bounds one edit at a time, and see whether their tests notice.

    python reports/mutation.py [--resume FILE] [MODULE ...]

Every mutant of certify/gate and certify/rates is run, and no file is edited. Naming modules, such
as gate/judge, prints their survivors and leaves the report alone. mutation.toml says why each
survivor is harmless. With --resume, FILE remembers each outcome while the module stays the same.
Only the survivors are run again, if the tests have changed, so delete FILE after weakening a test.
"""

import argparse
import ast
import gc
import hashlib
import importlib
import importlib.util
import json
import mmap
import os
import resource
import signal
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from common import table, write_report
from hypothesis import HealthCheck, Phase, given, settings, strategies

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("gate", "rates")
ALSO_TESTED_IN = {"gate/ledger": ["groups"]}
SLOWDOWN, GRACE_SECONDS = 3, 1  # a test's time limit, from what it takes without a mutant
IMPORT_SECONDS, MOST_BYTES = 20, 2**31


def both_ways(*pairs):
    return dict(pairs) | {right: left for left, right in pairs}


OPERATORS = both_ways((ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.BitAnd, ast.BitOr))
OPERATORS |= both_ways((ast.And, ast.Or)) | {ast.FloorDiv: ast.Mult, ast.Pow: ast.Mult}
REVERSED = both_ways((ast.Lt, ast.GtE), (ast.Gt, ast.LtE), (ast.Eq, ast.NotEq))
REVERSED |= both_ways((ast.In, ast.NotIn), (ast.Is, ast.IsNot))
SHIFTED = both_ways((ast.Lt, ast.LtE), (ast.Gt, ast.GtE))
NAMES = both_ways(("min", "max"), ("minimum", "maximum"), ("argmin", "argmax"), ("any", "all"))
NAMES |= both_ways(("floor", "ceil"), ("float_below", "float_above"), ("_below", "_above"))
NAMES |= both_ways(("rate_lower", "rate_upper"), ("rounded_down", "rounded_up"))
FIELDS = NAMES | both_ways(("lower", "upper"), ("fixed", "broken"))
FIELDS |= {f"upper_{name}": name for name in ("successes", "trials", "fixed", "broken")}


class Mutant(NamedTuple):
    place: str  # the function or constant
    edit: str
    path: tuple  # the fields and positions that lead to the node
    node: ast.AST

    def __str__(self) -> str:
        return f"{self.place}: {self.edit}"


class Result(NamedTuple):
    mutants: int
    timed_out: int
    survivors: list[Mutant]


def edits(node: ast.AST) -> Iterator[ast.AST]:
    """Each wrong node that can stand in for this one."""

    def but(**fields: object) -> ast.AST:
        return type(node)(**dict(ast.iter_fields(node)) | fields)

    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            yield but(op=OPERATORS[type(op)]())
            if isinstance(node, ast.BoolOp):
                yield from node.values
            elif isinstance(node, ast.BinOp) and isinstance(op, ast.Div):
                yield node.left  # as when an error rate is not shared
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.IfExp(body=body, orelse=orelse):
            yield from (body, orelse)
        case ast.If():
            yield but(test=ast.Constant(False))
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                for wrong in filter(None, (REVERSED.get(type(op)), SHIFTED.get(type(op)))):
                    yield but(ops=[*ops[:at], wrong(), *ops[at + 1 :]])
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Name(id=name, ctx=ast.Load()) if name in NAMES:
            yield but(id=NAMES[name])
        case ast.Attribute(attr=name) if name in FIELDS:
            yield but(attr=FIELDS[name])


def mutants(node: ast.AST, path: tuple = (), place: str = "", around: str = "") -> Iterator[Mutant]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        place = f"{place}.{node.name}".lstrip(".")
    elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and not place:
        place = ast.unparse(node).split()[0].strip(":,")
    for wrong in edits(node):
        # A bare name or number is shown with what is around it.
        context = f" in `{around}`" if isinstance(node, ast.Name | ast.Constant) else ""
        yield Mutant(place, f"`{_line(node)}` → `{_line(wrong)}`{context}", path, wrong)
    around = _line(node) if not isinstance(node, ast.UnaryOp | ast.arguments) else around
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns"):
            continue
        for at, child in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(child, ast.AST):
                yield from mutants(child, (*path, (field, at)), place, around)


def _line(node: ast.AST) -> str:
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
        return "the signature"
    return ast.unparse(node).partition("\n")[0].rstrip(":")


def apply(mutant: Mutant, tree: ast.Module) -> None:
    *steps, (field, at) = mutant.path
    parent = tree
    for name, index in steps:
        parent = getattr(parent, name) if index is None else getattr(parent, name)[index]
    if at is None:
        setattr(parent, field, mutant.node)
    else:
        getattr(parent, field)[at] = mutant.node


def install(module: str, tree: ast.Module) -> None:
    """Import the module from this tree, and not from its file."""
    name = f"certify.{module.replace('/', '.')}"
    spec = importlib.util.find_spec(name)
    made = sys.modules[name] = importlib.util.module_from_spec(spec)
    # A swapped name must fail for what it does, not for a missing import.
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom):
            known = vars(importlib.import_module(statement.module))
            vars(made).update({key: known[key] for key in NAMES if key in known})
    exec(compile(ast.fix_missing_locations(tree), spec.origin, "exec"), vars(made))
    setattr(sys.modules[spec.parent], name.rpartition(".")[2], made)


class Study:
    """A pytest plugin. It forks for each mutant just before the tests are imported."""

    def __init__(self, module: str, known: dict[str, dict[str, str]]):
        self.module = module
        self.tree = ast.parse((ROOT / "certify" / f"{module}.py").read_text(encoding="utf-8"))
        self.outcomes = known.setdefault(digest(ast.dump(self.tree)), {})
        self.tests = digest("".join(Path(path).read_text("utf-8") for path in tests_of(module)))
        # Shared with the forks: the tests that have lately killed, and the quick ones, go first.
        self.seconds, self.kills = np.frombuffer(mmap.mmap(-1, 2**17)).reshape(2, -1)

    def pytest_collection(self, session: pytest.Session) -> bool:
        if f"certify.{self.module.replace('/', '.')}" in sys.modules:
            sys.exit(f"{self.module} was imported too early to be replaced.")
        every = {f"{mutant.path} {mutant}": mutant for mutant in mutants(self.tree)}
        settled = ("failed", "timed out", f"survived {self.tests}")
        left = [key for key in every if self.outcomes.get(key) not in settled]
        if left and self.outcome(session, None) != "survived":
            sys.exit(f"The tests of {self.module} fail before any mutation.")
        for key in left:
            self.kills *= 0.7
            outcome = self.outcome(session, every[key])
            self.outcomes[key] = settled[-1] if outcome == "survived" else outcome
        survivors = [every[key] for key in every if self.outcomes[key] == settled[-1]]
        self.result = Result(len(every), [*self.outcomes.values()].count("timed out"), survivors)
        return True

    def outcome(self, session: pytest.Session, mutant: Mutant | None) -> str:
        if child := os.fork():
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            return {0: "survived", -signal.SIGPROF: "timed out"}.get(code, "failed")
        try:
            resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
            if mutant:
                signal.setitimer(signal.ITIMER_PROF, IMPORT_SECONDS)
                apply(mutant, self.tree)
            install(self.module, self.tree)
            os._exit(not self.passes(session, timed=not mutant))
        finally:
            os._exit(1)

    def passes(self, session: pytest.Session, *, timed: bool) -> bool:
        tests = session.perform_collect()
        order = np.argsort(self.seconds[: len(tests)] / (0.02 + self.kills[: len(tests)]))
        for at, following in zip(order, [*(tests[at] for at in order[1:]), None], strict=True):
            self.running, start = at, time.process_time()
            if not timed:
                signal.setitimer(signal.ITIMER_PROF, SLOWDOWN * self.seconds[at] + GRACE_SECONDS)
            session.ihook.pytest_runtest_protocol(item=tests[at], nextitem=following)
            if timed:
                self.seconds[at] = time.process_time() - start
        return bool(tests) and not session.testsfailed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo) -> None:
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            self.kills[self.running] += 1
            os._exit(1)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def tests_of(module: str) -> list[str]:
    package, name = module.split("/")
    folder = ROOT / "tests" / package
    paths = [folder / f"test_{each}.py" for each in (name, *ALSO_TESTED_IN.get(module, []))]
    return [str(path) for path in (*paths, *sorted(folder.glob(f"test_{name}_*.py")))]


def run(study: Study) -> Result:
    options = ["--assert=plain", "--noconftest", "--disable-plugin-autoload", "-o", "addopts="]
    options += ["--import-mode=importlib", "-p", "no:terminal", "-p", "no:cacheprovider"]
    pytest.main([*options, *tests_of(study.module)], plugins=[study])
    tried, _, survivors = study.result
    print(f"{study.module}: {len(survivors)} of {tried} survived", file=sys.stderr)
    for mutant in survivors:
        if not reason(study.module, mutant):
            print(f"  {mutant}", file=sys.stderr)
    return study.result


def reason(module: str, mutant: Mutant) -> str | None:
    known = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return next((e["why"] for e in known["harmless"] if str(mutant) in e.get(module, ())), None)


def prepare() -> None:
    """Load once whatever does not depend on a mutant."""
    sys.path.insert(0, str(ROOT))
    os.environ["PYTHONPATH"] = str(ROOT)
    sys.dont_write_bytecode = False
    for library in "flint", "mpmath", "scipy.stats":
        importlib.import_module(library)
    for name in "check", "audit":
        importlib.import_module(f"certify.record.{name}")
    importlib.import_module("threadpoolctl").threadpool_limits(1)
    profile = {"derandomize": True, "deadline": None, "database": None, "max_examples": 50}
    profile["suppress_health_check"] = list(HealthCheck)  # a busy machine must not kill a mutant
    settings.register_profile("mutation", phases=[Phase.explicit, Phase.generate], **profile)
    settings.load_profile("mutation")
    given(strategies.floats(), strategies.text("ab"))(lambda number, text: None)()
    gc.freeze()  # or each fork's collector copies the whole heap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*")
    parser.add_argument("--resume", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    prepare()
    paths = [path for each in PACKAGES for path in sorted(ROOT.glob(f"certify/{each}/[!_]*.py"))]
    memory, results = arguments.resume, {}
    known = json.loads(memory.read_text()) if memory and memory.exists() else {}
    for module in arguments.modules or [f"{path.parent.name}/{path.stem}" for path in paths]:
        results[module] = run(Study(module, known))
        if memory:
            memory.write_text(json.dumps(known))
    if not arguments.modules:
        report(results)


def report(results: dict[str, Result]) -> None:
    rows, unexplained = [], []
    for module, (every, timed_out, alive) in results.items():
        unknown = [f"- {module}, {mutant}" for mutant in alive if not reason(module, mutant)]
        failed = every - timed_out - len(alive)
        rows.append([module, every, failed, timed_out, len(alive), len(unknown)])
        unexplained += unknown
    rows.append(["all", *np.sum([row[1:] for row in rows], axis=0)])
    write_report(
        __file__,
        "# Mutants of the gate and the rates",
        "`python reports/mutation.py`",
        "A mutant makes one edit to a module. It swaps an operator, reverses a comparison or moves "
        "its boundary, drops a sign, a negation, a divisor, a condition or a branch, adds 1 to a "
        "number, flips a flag, or exchanges a name for its opposite, such as `lower` for `upper`. "
        "Only that module's own tests are run. They kill the mutant if one fails, or if one takes "
        f"{SLOWDOWN} times its usual CPU time and {GRACE_SECONDS} s more.",
        table(["module", "mutants", "failed", "timed out", "survived", "unexplained"], rows),
        "[mutation.toml](mutation.toml) lists the survivors, and says why each is harmless.",
        *(["These are not explained:", "\n".join(unexplained)] if unexplained else []),
    )


if __name__ == "__main__":
    main()
