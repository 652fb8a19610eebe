"""`certify check`."""

from pathlib import Path
from typing import Any

import click

from certify.cli.model_options import group_options, model_options, only_one
from certify.cli.outputs import deliver, output_options
from certify.cli.paths import require_not_inputs
from certify.cli.sample_options import column_options, worker_options

_FILE = click.Path(path_type=Path)
_READ: tuple[str, ...] = (
    "legacy",
    "legacy_labels",
    "legacy_predictions",
    "new",
    "new_labels",
    "since",
)
_READ += ("legacy_groups", "new_groups")


@click.command("check", short_help="Certify a corrector's recall and retention.")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option(
    "--legacy",
    metavar="FILE",
    multiple=True,
    help="Legacy rows, in place of the model's own: a file, a folder or a pattern. Repeatable.",
)
@model_options
@click.option(
    "--min-class-retention", type=float, metavar="P", help="Required of every legacy class."
)
@click.option(
    "--accept",
    metavar="BASIS",
    multiple=True,
    help="Let declared, transfer or estimated bounds open the gate too. Repeatable.",
)
@click.option(
    "--prevalence",
    type=float,
    metavar="P",
    help="The new class's share of traffic. The net gain must then be positive.",
)
@click.option("--independent-rows", is_flag=True, help="Count repeated rows as draws of their own.")
@click.option(
    "--monitor", is_flag=True, help="Give bounds that hold over repeated looks at growing rows."
)
@click.option("--since", metavar="CERTIFICATE", help="Show what changed since this JSON file.")
@click.option(
    "--reading",
    type=click.Choice(["mass", "volume"], case_sensitive=False),
    default="mass",
    show_default=True,
    help="How the paper's parameters are estimated.",
)
@click.option("--domain", metavar="box:LOW:HIGH|ball:RADIUS", help="For the volume reading.")
@click.option("--episodes", type=int, default=2000, show_default=True, help="Monte-Carlo episodes.")
@output_options
@click.option(
    "--suspects", type=_FILE, help="Write a sheet of legacy rows that look like the new class."
)
@group_options
@column_options
@worker_options
def command(
    models: tuple[str, ...],
    format_name: str,
    outputs: tuple[Path, ...],
    suspects: Path | None,
    **options: Any,
) -> None:
    """Bound how much of the new class MODEL catches, and how much legacy traffic it leaves alone.

    Several models are a stack, in which a later patch overrides an earlier one.

    Exit codes: 0 certified, 1 refuted, 2 bad input, 3 undecided, 4 internal fault.
    """
    from certify.files.sheet import require_unanswered
    from certify.jobs.audit.picked import suspects_sheet
    from certify.jobs.check.check import check
    from certify.models.model_keys import load
    from certify.render.formats import format_of

    formats = {path: format_of(path) for path in outputs}
    written = [*outputs, suspects] if suspects else outputs
    require_not_inputs(written, [models, *(options[key] for key in _READ)])
    if suspects:
        require_unanswered(suspects)
    if len(models) == 1:
        for key in ("new_labels", "new_groups"):
            options[key] = only_one(f"--{key.replace('_', '-')}", options[key])
    certificate = check(models, **{key: value for key, value in options.items() if value != ()})

    sheets = {}
    if suspects:
        rows = options["legacy"] or None, certificate.suspects, options["columns"]
        sheets[suspects] = suspects_sheet(load(models[-1]), *rows).content()
    deliver(certificate, format_name, formats, sheets)
