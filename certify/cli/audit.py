"""`certify audit`."""

from pathlib import Path
from typing import Any

import click

from certify.cli.outputs import deliver, output_options
from certify.cli.paths import require_not_inputs
from certify.cli.sample import log_options
from certify.cli.sample_options import column_options, worker_options


@click.command("audit", short_help="Certify that a change helps, from a log and a few labels.")
@log_options
@click.option("--ask", is_flag=True, help="Label here, one key a row, onto the last --answers.")
@click.option("--min-gain", type=float, metavar="P", help="A share of all traffic. [default: 0]")
@click.option("--min-precision", type=float, metavar="P", help="Of changed rows, to end up right.")
@click.option("--min-retention", type=float, metavar="P", help="Of traffic, fixed or left alone.")
@click.option("--confidence", type=float, metavar="P", help="[default: 0.95]")
@output_options
@column_options
@worker_options
def command(
    models: tuple[str, ...], format_name: str, outputs: tuple[Path, ...], **options: Any
) -> None:
    """Bound the net gain of a change on traffic like the log, from the sheets of `certify sample`.

    The bounds hold however often you look, so label until it is decided. Without --answers, the
    log's own --label-column gives the answers.

    Exit codes: 0 certified, 1 refuted, 2 bad input, 3 undecided, 4 internal fault.
    """
    from certify.jobs.audit.audit import audit
    from certify.render.formats import format_of

    formats, sheets = {path: format_of(path) for path in outputs}, options["answers"]
    read, written = (sheets[:-1], sheets[-1:]) if options["ask"] else (sheets, ())
    require_not_inputs([*outputs, *written], [models, options["log"], read])
    deliver(audit(models, **options), format_name, formats)
