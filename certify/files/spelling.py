"""How numbers, lists and missing values are written as text."""

import re

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>")
_LIST_START = re.compile(r"\s*[\[({][\s\[]*([-+]?\.?\d|np\.|nan)")
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII)
_SPARSE = re.compile(r"\s*\(\d+, ?\[")  # Spark's (size, [indices], [values])


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_list(cell: str) -> bool:
    """Two or more numbers in brackets: accountants write a negative number as (0.5)."""
    if not _LIST_START.match(cell) or _SPARSE.match(cell):
        return False
    return cell.rstrip()[-1] in "])}" and bool(re.search(r"[\s,]", cell.strip("[](){} ")))


def is_value(cell: str) -> bool:
    return is_number(cell) or is_list(cell)
