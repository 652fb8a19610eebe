"""Break the bounds one edit at a time, and see whether their tests notice.

    python reports/mutation.py [--sample N] [MODULE ...]

It edits a temporary copy. Naming modules prints their survivors and leaves the report alone.
"""

import argparse
import ast
import gc
import importlib.util
import multiprocessing
import os
import random
import resource
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from common import table, write_report
from hypothesis import Phase, settings

ROOT = Path(__file__).parents[1]
CPU_SECONDS = 25
TESTED_IN = {
    "cap": ["cap", "lemma"],
    "figure": ["figure", "comparison"],
    "reference": ["theorem", "comparison"],
    "vacuous": ["theorem"],
}
PAIRS = [(ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.And, ast.Or), (ast.Eq, ast.NotEq)]
PAIRS += [(ast.Lt, ast.GtE), (ast.Gt, ast.LtE)]
PAIRS += [("min", "max"), ("lower", "upper"), ("floor", "ceil"), ("float_below", "float_above")]
OPPOSITE = dict(PAIRS) | {right: left for left, right in PAIRS}


def edits(node: ast.AST) -> Iterator[tuple[str, object]]:
    """Each field of the node that can be made wrong, with its wrong value."""
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) if type(op) in OPPOSITE:
            yield "op", OPPOSITE[type(op)]()
        case ast.UnaryOp(op=ast.USub()):
            yield "op", ast.UAdd()
        case ast.Compare(ops=[op, *rest]) if type(op) in OPPOSITE:
            yield "ops", [OPPOSITE[type(op)](), *rest]
        case ast.Constant(value=value) if type(value) in (int, float):
            yield "value", value + 1
        case ast.Name(id=name) if name in OPPOSITE:
            yield "id", OPPOSITE[name]
        case ast.Attribute(attr=name) if name in OPPOSITE:
            yield "attr", OPPOSITE[name]


def mutants(source: str) -> Iterator[tuple[str, str]]:
    """A description and the whole source of each mutant."""
    tree = ast.parse(source)
    # A swapped rounding must fail for its direction, not for a missing import.
    roundings = "\nfrom certify.bounds.rounding import float_above, float_below\n"
    suffix = "" if "def float_below" in source else roundings
    for statement in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]:
        for node in ast.walk(statement):
            for field, wrong in edits(node):
                right, before = getattr(node, field), ast.unparse(node)
                if isinstance(node, ast.Name) and right in ("lower", "upper"):
                    continue  # a local variable
                setattr(node, field, wrong)
                change = f"`{before[:50]}` → `{ast.unparse(node)[:50]}`"
                yield f"`{statement.name}`: {change}", ast.unparse(tree) + suffix
                setattr(node, field, right)


def _test(copy: Path, paths: list[Path]) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    sys.dont_write_bytecode = False
    os.chdir(copy)
    os.environ["PYTHONPATH"] = str(copy)
    sys.path.insert(0, str(copy))
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    options = ["-x", "--tb=no", "--assert=plain", "--hypothesis-profile=mutation"]
    options += ["--disable-plugin-autoload", "-p", "_hypothesis_pytestplugin"]
    os._exit(pytest.main([*options, *map(str, paths)]))


def passes(copy: Path, paths: list[Path]) -> bool:
    # A fork keeps the libraries loaded, and imports certify afresh from the copy.
    child = multiprocessing.get_context("fork").Process(target=_test, args=(copy, paths))
    child.start()
    child.join()
    return child.exitcode == 0


def rewrite(path: Path, source: str) -> None:
    path.write_text(source, encoding="utf-8")
    # Bytecode is matched by size and second, which two mutants can share.
    Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)


def study(copy: Path, module: str, sample: int | None) -> tuple[int, int, list[str]]:
    """How many mutants the module has, how many were run, and which survived."""
    path = copy / "certify" / "bounds" / f"{module}.py"
    tests = [
        copy / "tests" / "bounds" / f"test_{name}.py" for name in TESTED_IN.get(module, [module])
    ]
    source = path.read_text(encoding="utf-8")
    if not passes(copy, tests):
        sys.exit(f"The tests of {module} fail before any mutation.")
    every = list(mutants(source))
    chosen = random.Random(0).sample(every, min(sample or len(every), len(every)))
    survivors = []
    for description, mutant in chosen:
        rewrite(path, mutant)
        if passes(copy, tests):
            survivors.append(description)
            print(module, description, file=sys.stderr)
    rewrite(path, source)
    print(f"{module}: {len(survivors)} of {len(chosen)} survived", file=sys.stderr)
    return len(every), len(chosen), sorted(survivors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*")
    parser.add_argument("--sample", type=int, help="at most this many mutants of each module")
    arguments = parser.parse_args()
    for library in "flint", "mpmath", "scipy.stats", "rich.table", "click.testing":
        importlib.import_module(library)
    settings.register_profile(
        "mutation", derandomize=True, deadline=None, max_examples=50, phases=[Phase.generate]
    )
    gc.freeze()  # or each fork's collector copies the whole heap
    sources = sorted((ROOT / "certify" / "bounds").glob("[a-z]*.py"))
    names = [path.stem for path in sources]
    tested = [n for n in names if n in TESTED_IN or (ROOT / f"tests/bounds/test_{n}.py").exists()]
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for name in "certify", "tests", "reports":
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        results = {
            name: study(copy, name, arguments.sample) for name in arguments.modules or tested
        }
    if not arguments.modules:
        report(results, sorted(set(names) - set(tested)))


def report(results: dict[str, tuple[int, int, list[str]]], left_out: list[str]) -> None:
    rows = [[name, every, run, run - len(alive)] for name, (every, run, alive) in results.items()]
    rows.append(["all", *(sum(row[column] for row in rows) for column in (1, 2, 3))])
    write_report(
        __file__,
        "# Mutation run over the bounds",
        f"Command: `{' '.join(['python reports/mutation.py', *sys.argv[1:]])}`",
        "A mutant makes one edit inside a function of `certify/bounds`: it swaps an operator, "
        "reverses a comparison, a sign or a rounding, or adds 1 to a number. It is killed if that "
        f"module's own tests fail, or take over {CPU_SECONDS} s of CPU. The sample is seeded."
        + (f" Left out, having no test file of their own: {', '.join(left_out)}." * bool(left_out)),
        table(["module", "mutants", "run", "killed"], rows),
        "## Survivors",
        "\n".join(f"- {name}, {text}" for name, (*_, alive) in results.items() for text in alive),
    )


if __name__ == "__main__":
    main()
