"""The `certify` command. Each subcommand imports its heavy modules only when it runs."""

import gc
import os
import signal
from typing import Any

import click

from certify.cli import exits, jobs, paper


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the job

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with exits.no_false_verdict():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with exits.no_false_verdict():
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    commands=[*jobs.COMMANDS, *paper.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="certify")
def cli() -> None:
    """Patch a frozen classifier from a few examples, and prove what the patch does.

    Exit codes: 0 certified, 1 refuted, 2 bad input, 3 undecided, 4 internal fault.
    """


def main() -> None:
    """Run the command as a process of its own."""
    # A cancelled job or a closed terminal sends these; unwinding removes half-written files.
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    # Most objects here are modules' own, and collecting among them is a tenth of a short run.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")  # or its idle threads spin on our cores
    exits.protect_streams()
    try:
        # On Windows click would expand a quoted pattern into several arguments.
        cli(prog_name="certify", windows_expand_args=False)
    finally:
        gc.freeze()
