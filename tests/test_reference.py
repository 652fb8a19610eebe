import runpy
from pathlib import Path


def test_the_tables_of_flags_and_fields_are_current():
    pages = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "reference.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, "Run: python docs/reference.py"
