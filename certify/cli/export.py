"""`certify export`."""

import click

from certify.cli.paths import require_not_inputs


@click.command("export", short_help="Write a patch as an ONNX graph, or as JSON weights.")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    help="patch.onnx, for any model; or patch.json, where the score is linear.",
)
def command(models: tuple[str, ...], output: str) -> None:
    """Write MODEL (several for a stack, in order) as a file that other languages can serve.

    The file is first run on the model's stored rows and on points beside its threshold, and is
    written only if it answers as the model does. `verify --export` ties it to a certificate.

    Exit codes: 0 written; 2 bad input, or refused; 4 internal fault.
    """
    from certify.jobs.export import write_export
    from certify.render import export, terminal

    require_not_inputs([output], models)
    terminal.show(export.screen(write_export(models, output), models))
