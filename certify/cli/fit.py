"""`certify fit`."""

from typing import Any

import click

from certify.cli.model_options import group_options, model_options, only_one, warn
from certify.cli.paths import require_not_inputs
from certify.cli.sample_options import column_options
from certify.cli.space_options import space_options

_READ = (
    *("support", "support_labels", "legacy", "legacy_labels", "legacy_predictions"),
    *("new", "new_labels", "legacy_groups", "new_groups", "after", "log", "answers"),
)


@click.command("fit", short_help="Build a corrector from examples and legacy rows.")
@click.option("--support", metavar="FILE", required=True, help="The examples of the new class.")
@click.option("--support-labels", metavar="FILE", help="Their classes, if there are several.")
@click.option(
    "--legacy",
    metavar="FILE",
    multiple=True,
    required=True,
    help="Rows of legacy traffic: a file, a folder or a pattern. Repeatable.",
)
@click.option("-o", "--output", metavar="MODEL", required=True, help="The model.npz to write.")
@model_options
@group_options
@click.option(
    "--independent-rows", is_flag=True, help="Each row is a draw of its own, whoever its user is."
)
@space_options
@click.option(
    "--prevalence",
    type=float,
    metavar="P",
    help="The share of traffic that the patch is for. [default: the log's, or else 0.005]",
)
@click.option(
    "--log",
    metavar="FILE",
    multiple=True,
    help="Unlabelled traffic, from which to estimate that share. Repeatable.",
)
@click.option(
    "--answers",
    metavar="SHEET",
    multiple=True,
    help="An answered sheet of --log, whose rows teach the patch. Repeatable.",
)
@click.option("--text-column", metavar="NAME", multiple=True, help="As it was given to `sample`.")
@click.option(
    "--recheck-rows",
    type=int,
    metavar="N",
    help="Leave headroom, so that without drift a recheck on N fresh rows passes.",
)
@click.option(
    "--after",
    metavar="MODEL",
    multiple=True,
    help="An earlier patch; --min-retention is then for the whole stack. Repeat in order.",
)
@click.option(
    "--when-predicted",
    metavar="LABEL",
    help="Patch errors: fire only where the classifier predicts LABEL.",
)
@click.option(
    "--target",
    metavar="LABEL",
    help="The new class's name, or the label that the errors should have.",
)
@column_options
def command(output: str, **options: Any) -> None:
    """Build a corrector, with its threshold where the expected gain is greatest.

    The threshold always keeps --min-retention. With that flag or --min-recall, and no prevalence
    or log, it is the lowest one that does.
    """
    from certify.jobs.fit import fit
    from certify.render import fit_summary, terminal

    require_not_inputs([output], (options[key] for key in _READ))
    options["new_labels"] = only_one("--new-labels", options["new_labels"])
    options["new_groups"] = only_one("--new-groups", options["new_groups"])
    model = fit(**{key: value for key, value in options.items() if value != ()})
    model.save(output)
    warn(model.notes)
    terminal.show(fit_summary.screen(model, output, options["after"], options["log"]))
