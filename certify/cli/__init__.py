"""The `certify` command. Each subcommand imports its heavy modules only when it runs."""

import gc
import os
import signal
import sys
import traceback
from importlib import import_module

import click

from certify.base.errors import InputError
from certify.base.text import printable

BAD_INPUT, FAULT, INTERRUPTED = 2, 4, 130
COMMANDS = ("check", "fit", "verify", "plan", "backtest", "bounds", "simulate")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"certify.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        # Left to itself click exits with 1 on all of these, and 1 means "refuted".
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except InputError as error:
            click.echo(f"Error: {printable(error)}", err=True)
            ctx.exit(BAD_INPUT)
        except (KeyboardInterrupt, BrokenPipeError):
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except Exception:
            traceback.print_exc()
            click.echo("This is a fault in certify, not a verdict. Please report it.", err=True)
            ctx.exit(FAULT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="certify")
def cli() -> None:
    """Certify a few-shot corrector: how much of the new class it catches (recall), and how much
    legacy traffic it leaves alone (retention).

    Exit codes: 0 certified, 1 refuted, 2 bad input, 3 undecided, 4 internal fault.
    """


def main() -> None:
    # A cancelled CI job sends SIGTERM; unwinding removes half-written files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Most objects here are modules' own, and collecting among them is a tenth of a short run.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")  # or its idle threads spin on our cores
    try:
        cli(prog_name="certify")
    finally:
        gc.freeze()
