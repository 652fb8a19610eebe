"""`certify verify`."""

from typing import Any

import click

from certify.cli.model_options import group_options, only_one
from certify.cli.sample_options import column_options, worker_options


@click.command("verify", short_help="Recompute a certificate, and match it to its model.")
@click.argument("certificate")
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option(
    "--legacy", metavar="FILE", multiple=True, help="The legacy rows that `check` was given."
)
@click.option("--legacy-labels", metavar="FILE", help="Their classes.")
@click.option("--legacy-predictions", metavar="FILE", help="The classifier's predictions for them.")
@click.option("--new", metavar="FILE", multiple=True, help="The new rows that `check` was given.")
@click.option("--new-labels", metavar="FILE", multiple=True, help="Their classes.")
@click.option("--log", metavar="FILE", multiple=True, help="The log that `audit` was given.")
@click.option("--answers", metavar="SHEET", multiple=True, help="Its sheets.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
@group_options
@click.option(
    "--export", metavar="FILE", help="A patch.onnx or patch.json that must be MODEL's own export."
)
@column_options
@worker_options
def command(certificate: str, models: tuple[str, ...], format_name: str, **options: Any) -> None:
    """Recompute every bound and the verdict of CERTIFICATE, a JSON file, from its own counts.

    With MODEL (several for a stack), also match the digests, and recount the rows that are at hand.

    Exit codes: 0 authentic, whatever its verdict; 1 not authentic; 2 bad input; 4 internal fault.
    """
    from certify.jobs.verify.verification import verify
    from certify.render import terminal, verification

    if len(models) <= 1:
        for key in ("new_labels", "new_groups"):
            options[key] = only_one(f"--{key.replace('_', '-')}", options[key])
    given = {key: value for key, value in options.items() if value != ()}
    result = verify(certificate, models or None, **given)
    if format_name == "json":
        click.echo(verification.as_json(result))
    else:
        terminal.show(verification.screen(result))
    click.get_current_context().exit(0 if result.authentic else 1)
