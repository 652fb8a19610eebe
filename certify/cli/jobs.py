"""The commands of the job. Each calls the Python function of the same name."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import certify
from certify.base.text import printable
from certify.cli.command import TABLES, WORKERS, command, warn
from certify.cli.paths import require_not_inputs
from certify.jobs.options import OPTIONS, RECORD, SPACE, Option

if TYPE_CHECKING:
    from certify import Audit, Certificate

_BESIDE_ROWS = "legacy_labels legacy_predictions legacy_groups new_labels new_groups"
_OF_A_LOG = f"show independent_rows {TABLES} {WORKERS}"
_CERTIFICATE = {
    "format": OPTIONS["format"]._replace(type=("text", "json", "markdown", "junit", "html")),
    "output": Option("FILE", "Also as .json, .md, .xml, .html or .txt.", many=True, written=True),
    "verbose": Option("", "Print every bound and table, and not only the main ones."),
}


@command(
    "List the classes that a log holds and the classifier lacks.",
    "log! legacy! output",
    "legacy_labels legacy_groups confidence format seed show independent_rows " + TABLES,
    output=Option("FILE", "A .csv to edit for `fit`, .html or .json.", many=True, written=True),
    confidence=OPTIONS["confidence"]._replace(help="That nothing stands out by chance."),
)
def discover(format: str, output: tuple[str, ...] = (), **options: Any) -> None:
    """List the candidates for missing classes, best first, and say which stand out beyond chance.

    A known class that has only grown more common does not. In the CSV file, delete a candidate's
    wrong lines and name its class under `label`. It is then a --support for `certify fit`.
    """
    from certify.files.atomic import write_all
    from certify.files.found import require_unedited
    from certify.jobs import discover
    from certify.report import terminal

    kinds = {path: Path(path).suffix.lower() for path in output}
    for path, kind in kinds.items():
        if kind == ".csv":
            require_unedited(path)
        elif kind not in discover.FORMATS:
            raise certify.InputError(f"{path} names no format. End it in .csv, .html or .json.")
    found = certify.discover(**options)
    for path, kind in kinds.items():
        if kind == ".csv":
            found.save(path)
        else:
            write_all({Path(path): discover.FORMATS[kind](found).encode()})
    warn(found.notes)
    if format == "json":
        click.echo(discover.as_json(found), nl=False)
    else:
        terminal.show(discover.screen(found, output))


@command(
    "Teach a patch with a few answers, prove it, and export it.",
    "support target legacy! log! labels output!",
    "support_labels legacy_labels legacy_groups min_gain min_precision min_retention confidence "
    f"ask same_encoder kernel seed {_OF_A_LOG}",
    support=OPTIONS["support"]._replace(unset="choose them from the log"),
    target=Option("LABEL", "The new class's name."),
    ask=Option("", "Ask here, or else write each sheet and stop.", bool, unset="in a terminal"),
    output=Option("FOLDER", "Where everything is kept. The same command goes on from there."),
)
def patch(**options: Any) -> int:
    """Fit a patch, teach it in rounds of ten questions, audit it on the rest of the log, and
    export it if it is certified. Stop at any time: no answer is lost.

    If the audit fails, more --labels teach it further. The confidence covers all such tries.

    Exit codes: 0 certified, 1 refuted, 2 bad input, 3 undecided or unfinished, 4 internal fault.
    """
    from certify.jobs.patch import screen
    from certify.report import terminal

    result = certify.patch(**options)
    terminal.show(screen(result))
    return result.exit_code


@command(
    "Certify a patch's recall and retention, from held-out rows.",
    "MODEL... legacy new min_recall min_retention prevalence output",
    f"{_BESIDE_ROWS} independent_rows min_class_retention confidence accept monitor reading domain "
    "same_encoder random_new unseen_by_map "
    f"episodes format verbose since suspects seed {' '.join(RECORD)} {TABLES} {WORKERS}",
    **_CERTIFICATE,
)
def check(
    model: tuple[str, ...],
    format: str,
    output: tuple[str, ...] = (),
    suspects: str | None = None,
    verbose: bool = False,
    **options: Any,
) -> int:
    """Bound how much of the new class MODEL catches, and how much legacy traffic it leaves alone.

    --legacy and --new replace the model's own rows. With --prevalence, the net gain must be
    positive too. Several models are a stack, in which a later patch overrides an earlier one.

    Exit codes: 0 certified, 1 refuted, 2 bad input, 3 undecided, 4 internal fault.
    """
    from certify.files.sheet import require_unanswered
    from certify.jobs.check.check import suspects_sheet

    formats = _formats(output)
    if suspects:
        require_unanswered(suspects)
    certificate = certify.check(model, **options)
    if suspects:
        rows = options.get("legacy"), certificate.suspects, options["columns"]
        suspects_sheet(certify.load(model[-1]), *rows).save(suspects)
    return _deliver(certificate, format, formats, verbose)


@command(
    "Build a patch from examples and legacy rows.",
    "support! legacy! target log prevalence output!",
    f"support_labels new {_BESIDE_ROWS} answers independent_rows min_recall min_retention "
    f"confidence when_predicted after recheck_rows {' '.join([*SPACE, *RECORD])} seed "
    f"{TABLES}",
    output=Option("MODEL", "The model.npz to write.", written=True),
    prevalence=OPTIONS["prevalence"]._replace(unset="the log's, or else 0.005"),
    kernel=OPTIONS["kernel"]._replace(default=None, unset="auto"),
)
def fit(output: str, **options: Any) -> None:
    """Build a patch, with its threshold where the expected gain is greatest.

    The threshold always keeps --min-retention. With that flag or --min-recall, and no prevalence
    or log, it is the lowest one that does. The --answers to a sheet of the log teach the patch.
    """
    from certify.jobs.fit import screen
    from certify.report import terminal

    model = certify.fit(**options)
    model.save(output)
    warn(model.notes)
    terminal.show(screen(model, output, options))


@command(
    "Write a sheet of the rows that a change alters, to label.",
    "[MODEL]... log! prediction_column candidate_column baseline answers teach rows output!",
    f"judge_column each_class recall {_OF_A_LOG}",
    output=Option("SHEET", "The CSV file to write.", written=True),
)
def sample(output: str, **options: Any) -> None:
    """Write the next rows of the log that need a label, in the order in which to label them.

    The change leads from --prediction-column under any --baseline, to --candidate-column (or else
    the same column) under MODEL. Several patches are a stack. Fill in the sheet from the top, and
    give it to `certify audit`. Rows on the sheets given as --answers do not come again, so a second
    labeller can start before the first has finished.

    With --teach, the rows are those near the threshold, and the sheet is for `certify fit`.
    """
    sheet = certify.sample(output=output, **options)
    warn(sheet.warnings)
    click.echo(f"Wrote {len(sheet):,} row{'s' * (len(sheet) != 1)} to {printable(output)}.")
    for note in sheet.notes:
        click.echo(printable(note))
    then = "`certify audit` with the same arguments"
    if "recall" in options:
        then = "`certify audit` without --recall"
    if "teach" in options:
        then = "`certify fit` again, with this --log"
    if len(sheet):
        click.echo(
            "From the top, write yes or no under `correct`, or the true class under `label`.\n"
            f"Then run {then}, and each sheet as --answers."
        )


@command(
    "Certify that a change helps, from a log and a few labels.",
    "[MODEL]... log! prediction_column candidate_column baseline answers ask min_gain output",
    f"judge_column each_class min_precision min_retention confidence same_encoder "
    f"format verbose {_OF_A_LOG}",
    min_retention=Option("P", "The share of traffic to fix or leave alone.", float),
    **_CERTIFICATE,
)
def audit(format: str, output: tuple[str, ...] = (), verbose: bool = False, **options: Any) -> int:
    """Bound the net gain of a change on traffic like the log, from the sheets of `certify sample`.

    The bounds hold however often you look, so label until it is decided. Without --answers, the
    log's own --label-column gives the answers.

    Exit codes: 0 certified, 1 refuted, 2 bad input, 3 undecided, 4 internal fault.
    """
    formats, sheets = _formats(output), options.get("answers", ())
    if "ask" in options:
        require_not_inputs(
            sheets[-1:],
            [
                *options.get("model", ()),
                *options.get("baseline", ()),
                *options["log"],
                *sheets[:-1],
            ],
        )
    return _deliver(certify.audit(**options), format, formats, verbose)


@command(
    "Write a patch as a file that other languages can serve.",
    "MODEL... output!",
    output=Option("FILE", "patch.onnx; for a linear score, also .json or .sql.", written=True),
)
def export(model: tuple[str, ...], output: str) -> None:
    """Write MODEL (several for a stack, in order) as a file that other languages can serve.

    The file is first run on the model's stored rows and on points beside its threshold, and is
    written only if it answers as the model does. `verify --export` ties it to a certificate.

    Exit codes: 0 written; 2 bad input, or refused; 4 internal fault.
    """
    from certify.jobs.export import screen, write_export
    from certify.report import terminal

    terminal.show(screen(write_export(model, output), model))


@command(
    "Recompute a certificate, and match it to its model.",
    "CERTIFICATE [MODEL]... legacy new log baseline answers export",
    f"judge_column {_BESIDE_ROWS} format {TABLES} {WORKERS}",
)
def verify(format: str, **options: Any) -> int:
    """Recompute every bound and the verdict of CERTIFICATE, a JSON file, from its own counts.

    With MODEL (several for a stack), also match the digests. With the rows that `check` was given,
    or the log, baseline and sheets that `audit` was given, also recount them.

    Exit codes: 0 authentic, whatever its verdict; 1 not authentic; 2 bad input; 4 internal fault.
    """
    from certify.jobs.verify.verification import screen
    from certify.report import terminal

    result = certify.verify(**options)
    if format == "json":
        click.echo(result.to_json())
    else:
        terminal.show(screen(result))
    return 0 if result.authentic else 1


@command(
    "Write a table's patched answers.",
    "MODEL... log! prediction_column output!",
    f"{TABLES} {WORKERS}",
    output=Option("FILE", "A .csv, .tsv, .jsonl or .parquet file.", written=True),
)
def apply(model: tuple[str, ...], log: tuple[str, ...], output: str, **options: Any) -> None:
    """Write the --log again with an `answer` column: the class of MODEL (several are a stack)
    where it fires, or else the classifier's answer, or else nothing.
    """
    from certify.jobs.tables import write_answers

    written = write_answers(model, log, output, **options)
    warn(written.notes)
    click.echo(printable(f"Wrote {output}: {written.summary}."))


@command(
    "Write a table of texts with their embeddings.",
    "FILE... encoder text_column output!",
    f"{TABLES} {WORKERS}",
    output=Option("FILE", "The .parquet file to write.", written=True),
)
def embed(file: tuple[str, ...], output: str, **options: Any) -> None:
    """Write FILE again with an `embedding` column, and the encoder in its metadata.

    Every command takes the result in place of FILE, with the same sheets, and needs no encoder.
    Embeddings are cached in your cache folder; CERTIFY_CACHE names another, or is `off`.
    """
    from certify.jobs.tables import write_embedded

    written = write_embedded(file, output, **options)
    warn(written.notes)
    click.echo(printable(f"Wrote {output}: {written.summary}."))


def _formats(outputs: tuple[str, ...]) -> dict[Path, str]:
    from certify.report.certificate import format_of

    return {path: format_of(path) for path in map(Path, outputs)}


def _deliver(
    certificate: "Certificate | Audit", format: str, files: Mapping[Path, str], verbose: bool
) -> int:
    """Write each file in its format, and print. The verdict is the exit code."""
    from certify.files.atomic import write_all
    from certify.report import terminal
    from certify.report.certificate import page_of, render

    write_all({path: render(certificate, name, verbose).encode() for path, name in files.items()})
    warn(certificate.warnings)
    if format == "text":
        terminal.show(terminal.screen(page_of(certificate), verbose))
    else:
        click.echo(render(certificate, format).encode(), nl=False)
    return certificate.exit_code


# In the order of the job.
COMMANDS = (discover, patch, check, fit, sample, audit, export, apply, embed, verify)
