"""`certify plan`: what to label next."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from certify.base import limits
from certify.base.errors import InputError
from certify.base.probability import require_probability
from certify.cli.model_options import warn
from certify.cli.sample_options import column_options, worker_options

if TYPE_CHECKING:
    from certify.base.workers import Workers
    from certify.files.columns import Columns

_SAMPLES = ("legacy", "legacy_labels", "new", "new_labels")


@click.command(short_help="Work out the rows and shots that a requirement needs.")
@click.argument("path", metavar="[MODEL]", required=False)
@click.option("--min-recall", type=float, metavar="P", help="[default: as for check]")
@click.option("--min-retention", type=float, metavar="P", help="[default: as for check]")
@click.option("--confidence", type=float, metavar="P", help="[default: as for check]")
@click.option(
    "--chance", default=0.9, show_default=True, metavar="P", help="Of passing, for each claim."
)
@click.option("--expected-recall", type=float, metavar="P", help="The true recall to plan for.")
@click.option("--expected-retention", type=float, metavar="P", help="Likewise for retention.")
@click.option(
    "--examples",
    type=click.IntRange(1, limits.SAMPLE_ROWS),
    metavar="N",
    help="Advise how many of N examples to hold out.",
)
@click.option("--legacy", metavar="FILE", multiple=True, help="Replaces the model's legacy rows.")
@click.option("--legacy-labels", metavar="FILE", help="Their classes.")
@click.option("--new", metavar="FILE", multiple=True, help="Replaces the model's held-out rows.")
@click.option("--new-labels", metavar="FILE", help="Their classes, if there are several.")
@click.option("--independent-rows", is_flag=True, help="Count repeated rows too, as check does.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the estimate of shots.")
@click.option("--format", "output", type=click.Choice(["text", "json"]), default="text")
@column_options
@worker_options
def command(
    path: str | None, seed: int, output: str, columns: "Columns", workers: "Workers", **given: Any
) -> None:
    """Before labelling more: the held-out rows, legacy rows and shots that a requirement needs.

    With MODEL, its rows serve as a pilot study, and give the certified trade between recall and
    retention as θ moves.

    \b
    Examples:
      certify plan --min-recall 0.9 --expected-recall 0.97
      certify plan model.npz
    """
    from certify.files.rows import naming_zero_rows
    from certify.jobs.plan import Goal, plan_from_model, plan_from_numbers
    from certify.jobs.samples import Given, open_samples
    from certify.jobs.settings import resolve
    from certify.models.model_keys import load
    from certify.record.settings import Settings
    from certify.render.plan import as_json, show

    if path is None and any(given[name] for name in _SAMPLES):
        raise InputError("Rows can be scored only by a model. Give MODEL, or leave the files out.")
    models = []
    if path is not None:
        model, old = load(path), Given(given["legacy"] or None, given["legacy_labels"])
        rows = open_samples([model], old, Given(given["new"] or None, given["new_labels"]), columns)
        models = [replace(model, legacy=rows.legacy, new=rows.new[0])]
    asked = {name: given[name] for name in ("min_recall", "min_retention", "confidence")}
    goal = Goal(
        settings=Settings(
            **resolve(asked, models),
            independent_rows=given["independent_rows"],
            episodes=0,
            seed=seed,
        ),
        chance=require_probability("--chance", given["chance"]),
        expected_recall=_rate("--expected-recall", given["expected_recall"]),
        expected_retention=_rate("--expected-retention", given["expected_retention"]),
        examples=given["examples"],
    )
    if models:
        with naming_zero_rows(models[0].legacy, models[0].new):
            plan = plan_from_model(goal, models[0], workers)
    else:
        plan = plan_from_numbers(goal)
    warn(plan.warnings)
    if output == "json":
        click.echo(as_json(plan))
    else:
        show(plan)


def _rate(flag: str, value: float | None) -> float | None:
    if value is None or 0 <= value <= 1:
        return value
    raise InputError(f"{flag} is {value!r}, but must be a share from 0 to 1. Write 95% as 0.95.")
