"""What `certify export` prints."""

import shlex
from collections.abc import Iterator, Sequence

from certify.jobs.export import Export
from certify.report.terminal import Part, titled


def screen(result: Export, models: Sequence[str]) -> Iterator[Part]:
    digests = " ".join(digest[:12] for digest in result.correctors)
    yield titled("Wrote", f"{result.path}: {result.size / 1000:,.1f} kB, corrector {digests}")
    if result.format == "onnx":
        takes = f"embedding (N × {result.width}, float32)"
        yield titled("Takes", takes + " and prediction (N, string)" * result.needs_prediction)
        winners = ", ".join(
            f"{at} = {label or 'new class'}" for at, label in enumerate(result.labels)
        )
        yield titled("Gives", f"fires, score and winner (−1 = none, {winners})")
    if result.format == "sql":
        columns = (
            f"id, embedding (vector({result.width}))" + ", prediction" * result.needs_prediction
        )
        yield titled("Takes", f"a PostgreSQL table or view named messages, with {columns}")
        yield titled("Gives", "id, winner and label, for each row on which the patch fires")
    yield titled(
        "Tried",
        f"{'its numbers, without a database, ' * (result.format == 'sql')}"
        f"on {result.stored_rows:,} stored rows and {result.near_rows:,} points beside θ: no "
        f"certain decision differs, and no score by more than {result.largest_gap:.2g}",
    )
    yield titled("Privacy", result.privacy, colour="yellow" * bool(result.rows_held))
    command = ["certify", "verify", "CERTIFICATE", *models, "--export", result.path]
    yield titled("Next", shlex.join(command))
