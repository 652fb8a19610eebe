"""How `check` and `audit` hand over a certificate."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from certify.cli.model_options import warn

if TYPE_CHECKING:
    from certify.record.audit import Audit
    from certify.record.certificate import Certificate


def output_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --format and -o. The command receives `format_name` and `outputs`."""
    shown = click.option(
        "--format",
        "format_name",
        type=click.Choice(["text", "json", "markdown", "junit", "html"], case_sensitive=False),
        default="text",
        show_default=True,
        help="Of standard output.",
    )
    written = click.option(
        "-o",
        "--output",
        "outputs",
        type=click.Path(path_type=Path),
        multiple=True,
        help="Also write a .json, .md, .xml, .html or .txt file. Repeatable.",
    )
    return shown(written(command))


def deliver(
    certificate: "Certificate | Audit",
    format_name: str,
    formats: Mapping[Path, str],
    others: Mapping[Path, bytes] | None = None,
) -> None:
    """Write each file in its format, and the `others`; then print, and exit with the verdict."""
    from certify.files.atomic import write_all
    from certify.render.formats import render

    contents = {path: render(certificate, name).encode() for path, name in formats.items()}
    write_all({**contents, **(others or {})})
    warn(certificate.warnings)
    if format_name == "text":
        from certify.render import terminal

        terminal.show(terminal.screen(certificate))
    else:
        click.echo(render(certificate, format_name).encode(), nl=False)
    click.get_current_context().exit(certificate.exit_code)
