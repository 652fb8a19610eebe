"""Follows a page of the manual as a reader would, in this process and in a temporary folder.

| block | what is done with it |
| sh | Each line is run. It must exit with 0, or with the code that its comment names. |
| text | The last command must have printed these lines, in order. `…` stands for any words. |
| python | It is run, or tried as a doctest. The blocks of a page share their names. |
| toml | It becomes the folder's pyproject.toml. |
"""

import doctest
import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner
from markdown_it import MarkdownIt

from certify.cli import cli

ROOT = Path(__file__).parents[1]
_RUN_BY_CI = ("pip", "pytest", "ruff", "mypy", "lint-imports")
_NUMBER = r"\d+(?:[.,]\d+)*"


def blocks(page):
    found = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [(each.info, each.content) for each in found if each.type in ("fence", "code_block")]


def commands(block):
    """The words and the exit code of each."""
    for line in block.replace("\\\n", " ").splitlines():
        code = re.search(r"#.*exits with (\d+)", line)
        for part in line.split(" && "):
            if (words := shlex.split(part, comments=True)) and words[0] not in _RUN_BY_CI:
                yield words, int(code[1]) if code else 0


def follow(page, folder):
    """A page starts at the top of a checkout, or in `demo` if it says that it uses those files."""
    for name in ("examples", "reports"):
        shutil.copytree(ROOT / name, folder / name)
    os.chdir(folder)
    if "tutorial.md#get-the-files" in page.read_text(encoding="utf-8"):
        _python("examples/make_texts.py", "demo")
        os.chdir("demo")
    names, output = {}, ""
    for kind, content in blocks(page):
        if kind == "sh":
            for words, expected in commands(content):
                code, output = _run(*words)
                assert code == expected, f"{shlex.join(words)} exited with {code}:\n{output}"
        elif kind == "text":
            # Figures that come from texts depend on the encoder, and on the machine's last digits.
            require_shown(content, output, any_figures=Path.cwd().name == "demo")
        elif kind == "python" and content.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(content, names, page.name, page.name, 0)
            failed = doctest.DocTestRunner().run(test, clear_globs=False).failed
            assert not failed, f"This doctest fails:\n{content}"
            names |= test.globs
        elif kind == "python":
            before = set(names)
            exec(content, names)
            for name in sorted(set(names) - before):
                if name.startswith("test_"):
                    names[name]()
        elif kind == "toml":
            Path("pyproject.toml").write_text(content, encoding="utf-8")
        else:  # reports/serving.py runs the JavaScript
            assert kind in ("", "js"), f"Nothing runs a block of {kind}."
            assert not re.match(r"certify|python", content), f"Mark this as sh: {content}"


def require_shown(screen, output, any_figures=False):
    rest = " ".join(output.split())
    for piece in filter(str.strip, re.split(r"\n|…", screen)):
        pattern = re.escape(" ".join(piece.split()))
        if any_figures:
            pattern = re.sub(r"\d+(?:(?:\\\.|,)\d+)*", lambda _: _NUMBER, pattern)
        found = re.search(pattern, rest)
        assert found, f"The manual shows {piece!r}, but the screen is:\n{output}"
        rest = rest[found.end() :]


def _run(program, *words):
    if program == "cd":
        os.chdir(*words)
        return 0, ""
    if program == "python":
        return _python(*words), ""
    assert program == "certify", f"Nothing runs {program}."
    result = CliRunner().invoke(cli, words, input="y" * 100 if "--ask" in words else None)
    if words[0] == "patch" and _answer_waiting(Path(words[words.index("-o") + 1])):
        return _run(program, *words)
    return result.exit_code, result.output


def _answer_waiting(folder):
    """With no terminal, `patch` leaves each round's questions on a sheet."""
    sheets = {path: path.read_bytes() for path in folder.glob("*-*.csv")}
    _python(ROOT / "examples" / "answer.py", *sheets)
    return any(path.read_bytes() != before for path, before in sheets.items())


def _python(*words):
    path = [str(Path(words[0]).parent), *sys.path]
    with patch.multiple(sys, argv=list(map(str, words)), path=path):
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
        except SystemExit as stop:
            return stop.code or 0
    return 0
