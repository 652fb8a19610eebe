"""The former home of these names, until their importers have moved."""

from certify.files.table import JoinedTable as Cells
from certify.files.table import SourceRead

__all__ = ["Cells", "SourceRead"]
