"""A file that holds one value for each row: its label, its prediction or its group."""

from certify.base.errors import InputError
from certify.base.paths import as_path
from certify.files.array_tables import ArrayTable
from certify.files.columns import LABEL_NAME, Columns, find, is_index, listed
from certify.files.formats import format_of
from certify.files.sources import PathName
from certify.files.spelling import is_number
from certify.files.table import LABEL_FILE, Table


def open_label_file(
    source: PathName, role: str, what: str, count: int, columns: Columns
) -> tuple[Table, int]:
    """The file, and its column: the one that is named, or else its only one beside an index."""
    path, key = as_path(source), f"{role}_{what}s"
    table = format_of(path).open(path, f"{key} file {path}", LABEL_FILE, columns)
    if table.format == "text" and len(table.columns) == 1 and _has_header(table, count):
        table.drop_first_row()  # type: ignore[attr-defined]
    usual = [key, "y"] if what == "label" else [key]
    for name in [getattr(columns, what), *(usual if isinstance(table, ArrayTable) else ())]:
        if (at := find(table.columns, name, table.name)) is not None:
            return table, at
    candidates = [at for at, column in enumerate(table.columns) if not is_index(column)]
    if len(candidates) != 1:
        raise InputError(
            f"{table.name} has the columns {listed(table.columns)}. Name one with --{what}-column."
        )
    return table, candidates[0]


def _has_header(table: Table, count: int) -> bool:
    """A header stands once, and is either the one line too many or a name such as `label`."""
    from certify.files.arrow_values import as_texts

    if not table.count:
        return False
    text = as_texts(next(table.cells([0]))[0][:1], table.name)[0].as_py()
    if table.count != count + 1 and not LABEL_NAME.fullmatch(text.lower()):
        return False
    times, numbers = 0, True
    for (cells,) in table.cells([0]):
        texts = as_texts(cells, table.name).to_pylist()
        times += texts.count(text)
        numbers = numbers and all(map(is_number, set(texts)))
    if times == 1 and not numbers:
        return True
    if table.count == count + 1:
        raise InputError(
            f"{table.name} has {count + 1:,} lines for {count:,} rows, and the first, {text!r}, "
            "may be a header or a label. Remove the extra line, or name the column 'label'."
        )
    return False
