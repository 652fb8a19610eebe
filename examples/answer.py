"""Play the labeller on the files of make_texts.py: python answer.py SHEET...

Run it in their folder. It copies each line's true class from truth.csv to the sheet's `label`.
"""

import csv
import sys
from pathlib import Path


def read(name: str) -> list[dict[str, str]]:
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


truth = {line["id"]: line["label"] for line in read("truth.csv")}
for name in sys.argv[1:]:
    if lines := [line | {"label": truth[line["id"]]} for line in read(name)]:
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(lines[0]))
            writer.writeheader()
            writer.writerows(lines)
