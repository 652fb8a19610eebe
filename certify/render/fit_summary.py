"""What `fit` did, and the command that comes next."""

import shlex
from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from certify.models.model import Model
from certify.models.provenance import Role
from certify.render.tables import candidate_table
from certify.render.terminal import grid, titled
from certify.render.wording import as_percent


def screen(model: Model, path: str, after: Sequence[str]) -> Iterator[RenderableType]:
    assert model.provenance is not None
    record, roles, space = model.provenance.record, model.provenance.roles, model.corrector.space
    kernel = f"{space.kernel.name} kernel {space.kernel.formula}"
    yield titled("Wrote", f"{path}: {', '.join([kernel, *space.notes])}, θ = {record.theta:.4g}")
    stored, origin = int(model.provenance.stored.sum()), int((roles == Role.ORIGIN).sum())
    use = "are held out to measure the net gain"
    if record.calibration:
        use = f"set θ for {as_percent(record.retention)} {'joint ' * bool(after)}retention"
    yield titled(
        "Legacy rows",
        f"{len(roles) - stored:,} set aside ({origin:,} as the origin); {stored:,} {use}",
    )
    if record.candidates:
        yield from ("", *grid(candidate_table(record.candidates)), "")
    command = shlex.join(["certify", "check", *after, path])
    needs_rows = model.new is None and model.when_predicted is None
    yield titled("Next", command + " --new HELD_OUT_ROWS" * needs_rows)
