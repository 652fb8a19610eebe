"""What `export` wrote."""

from certify.record.parts import Record


class Export(Record, frozen=True, kw_only=True):
    """What `export` returns. The file's `winner` is an index into `labels`.

    The file was tried on `stored_rows` rows and on `near_rows` points beside θ, and its scores
    were within `largest_gap` of the model's. `rows_held` counts the embeddings in it, by kind.
    """

    path: str
    format: str
    size: int  # in bytes
    width: int
    needs_prediction: bool
    labels: tuple[str, ...]
    correctors: tuple[str, ...]  # each patch's digest
    rows_held: dict[str, int]
    privacy: str  # the same in words
    stored_rows: int
    near_rows: int
    largest_gap: float
