"""Draw docs/patch.svg from a real run in a pseudo-terminal: python docs/patch_picture.py

It needs the `text` and `onnx` extras. The messages are those of examples/make_texts.py, and each
answer is typed from their true classes. Only the first question is shown.
"""

import csv
import io
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

DOCS, WIDTH, NEW = Path(__file__).resolve().parent, 100, "lost_card"
COMMAND = f"patch --support examples.txt --target {NEW} --legacy train.csv --log log.csv -o {NEW}/"
QUESTION = re.compile(r"\x1b\[2m\n\d+ of \d+\..*?> [^\n]*\n", re.DOTALL)


def record(folder: str) -> str:
    subprocess.run([sys.executable, DOCS.parent / "examples" / "make_texts.py", folder], check=True)
    with Path(folder, "truth.csv").open(encoding="utf-8") as file:
        truth = {line["id"]: line["label"] for line in csv.DictReader(file)}
    master, slave = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "certify", *COMMAND.split()],
        cwd=folder,
        env=os.environ | {"COLUMNS": str(WIDTH)},
        **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
    )
    os.close(slave)
    shown, answered = b"", 0
    with suppress(OSError):  # Linux ends a terminal's output so
        while piece := os.read(master, 4096):
            shown += piece
            if shown.count(b"[q]") > answered:
                asked, answered = re.findall(rb"  (m\d+)\x1b", shown)[-1].decode(), answered + 1
                os.write(master, b"y" if truth[asked] == NEW else b"n")
    if process.wait():
        sys.exit(f"The run did not end in a pass:\n{shown.decode()}")
    return shown.decode().replace("\r\n", "\n")


def abridged(shown: str) -> str:
    """From the fit on, with each run of later questions as one line."""
    shown = shown[shown.index("\x1b[1mFitted") :]
    shown = re.sub(r"\x1b\[2mEach answer is saved.*\n", "", shown)
    shown = re.sub(
        r"\x1b\[\?25l.*?\x1b\[1A\x1b\[2K", "", shown, flags=re.DOTALL
    )  # bars that vanish
    first = QUESTION.search(shown).end()
    rest = re.sub(
        r"(\0+)\n*",
        lambda run: f"\x1b[2m{'':12}⋮ {len(run[1])} more questions\x1b[0m\n",
        QUESTION.sub("\0", shown[first:]),
    )
    return shown[:first] + rest


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        screen = f"\x1b[32m$\x1b[0m certify {COMMAND}\n{abridged(record(folder))}"
    console = Console(file=io.StringIO(), record=True, width=WIDTH + 10)
    console.print(Text.from_ansi(screen.rstrip()), end="\n\n")
    picture = console.export_svg(title="certify patch", theme=MONOKAI, unique_id="patch")
    picture = re.sub(r"@font-face \{.*?}", "", picture, flags=re.DOTALL)  # it fetches nothing
    (DOCS / "patch.svg").write_text(picture, encoding="utf-8")
