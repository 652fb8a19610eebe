"""The folder of `patch`. It is the job's only state, and is sound after each single write."""

import os
import shlex
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import msgspec

from certify.base.errors import InputError, as_path
from certify.files.atomic import write_all
from certify.files.columns import Columns
from certify.jobs.options import COLUMN_FIELDS
from certify.models.model import Model, load
from certify.report.certificate import Audit, format_of, render

MODEL, FOUND, STATE, SCRIPT = "model.npz", "found.csv", "job.json", "ci.sh"
CERTIFICATES, EXPORTS = ("certificate.json", "certificate.html"), ("patch.onnx", "patch.json")
_RESULTS = (*EXPORTS, SCRIPT, *CERTIFICATES)  # in the order in which they are withdrawn


class Try(msgspec.Struct):
    """`lines` is how many teach it, on a later try. The digests are set when it is frozen."""

    lines: int | None = None
    model: str = ""
    answers: str = ""


class _State(msgspec.Struct):
    given: dict[str, Any]
    tries: list[Try]


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.given, self.tries = as_path(path), dict[str, Any](), [Try()]

    @contextmanager
    def held(self) -> Iterator[None]:
        """For one run at a time. SQLite's lock is portable, and ends with its process."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = sqlite3.connect(self.path / ".lock", timeout=0)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"Cannot use {self.path} ({error}). Give -o a folder.") from error
        with closing(lock):
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                raise InputError(
                    f"Another `certify patch` seems to be at work in {self.path} ({error}). Let it "
                    "end, or stop it; no answer is lost."
                ) from error
            self._read()
            yield

    def _read(self) -> None:
        if (self.path / STATE).exists():
            try:
                state = msgspec.json.decode((self.path / STATE).read_bytes(), type=_State)
            except (OSError, msgspec.DecodeError) as error:
                raise InputError(
                    f"Cannot read {self.path / STATE} ({error}). Put it back, or give a new folder."
                ) from error
            self.given, self.tries = state.given, state.tries
        elif own := [a for a in (MODEL, *_RESULTS, "teach-1.csv") if (self.path / a).exists()]:
            raise InputError(
                f"{self.path} holds {own[0]}, which would be lost, and no {STATE} of an earlier "
                "`certify patch`. Give -o a new folder."
            )

    def require_same(self, given: Mapping[str, Any]) -> None:
        if changed := [key for key in given if self.given.get(key, given[key]) != given[key]]:
            raise InputError(
                f"{self.path} was begun with other inputs: {', '.join(changed)} changed. Give them "
                f"as they were (see {self.path / STATE}), or give -o a new folder."
            )

    def save(self) -> None:
        content = msgspec.json.format(msgspec.json.encode(_State(self.given, self.tries)))
        write_all({self.path / STATE: content + b"\n"})

    def sheet(self, kind: str, number: int) -> Path:
        return self.path / f"{kind}-{number}.csv"

    def sheets(self, *kinds: str) -> list[Path]:
        each = (takewhile(Path.exists, (self.sheet(a, n) for n in count(1))) for a in kinds)
        return [path for paths in each for path in paths]

    def withdraw(self) -> None:
        """Called before anything on which the results rest can change."""
        for name in _RESULTS:
            (self.path / name).unlink(missing_ok=True)

    def freeze(self, model: Model, answers: str) -> None:
        self.withdraw()
        model.save(self.path / MODEL)
        self.tries[-1].model, self.tries[-1].answers = model.digest, answers
        self.save()

    def frozen(self) -> Model:
        if (model := load(self.path / MODEL)).digest != self.tries[-1].model:
            self.withdraw()
            raise InputError(
                f"{self.path / MODEL} is not the model that was frozen for the audit. Put that one "
                "back, or give -o a new folder."
            )
        return model

    def publish(self, certificate: Audit) -> None:
        if certificate.verdict != "certified":
            self.withdraw()
        paths = [self.path / name for name in CERTIFICATES]
        write_all({path: render(certificate, format_of(path)).encode() for path in paths})

    def write_script(
        self, certificate: Audit, log: Any, sheets: Sequence[Path], columns: Columns, export: str
    ) -> None:
        """It states each requirement, so that it gives this verdict wherever it is run."""
        logs = log if isinstance(log, list | tuple) else [log]
        rows = '--log "${1:?Give the whole path of the log.}"'
        if all(isinstance(each, str | os.PathLike) for each in logs):
            near = (
                a if os.path.isabs(a) else os.path.relpath(a, self.path.resolve()) for a in logs
            )
            rows = _flags({"log": tuple(near)})
        named = {key: getattr(columns, field) for key, field in COLUMN_FIELDS.items()}
        rows += " " + _flags(named | {"encoder": None, "answers": tuple(a.name for a in sheets)})
        stated = {"same_encoder": certificate.log.same_encoder or None}
        stated |= {"independent_rows": columns.independent or None}
        required = _flags(msgspec.structs.asdict(certificate.settings) | stated)
        script = (
            "#!/bin/sh\n# Fails unless the model passes its audit, and these files are its own.\n"
            f'set -e\ncd -P "$(dirname "$0")"\ncertify audit {MODEL} {rows} \\\n  {required}\n'
            f"certify verify {CERTIFICATES[0]} {MODEL} {rows}{f' --export {export}' * bool(export)}"
        )
        write_all({self.path / SCRIPT: os.fsencode(script + "\n")})


def _flags(values: Mapping[str, Any]) -> str:
    words = []
    for name, value in values.items():
        for each in value if isinstance(value, tuple | list) else [value] * (value is not None):
            flag = f"--{'no-' * (each is False)}{name.replace('_', '-')}"
            words += [flag] if isinstance(each, bool) else [flag, str(each)]
    return shlex.join(words)
