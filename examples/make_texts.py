"""Write toy texts from templates: python examples/make_texts.py FOLDER

FOLDER gets CLASS.txt for each class, and log.csv: unlabelled traffic, of which 2% is lost_card.
"""

import csv
import random
import sys
from pathlib import Path

GREETINGS = ["", "hello, ", "good morning, ", "quick question: ", "sorry to bother you, "]
OPENINGS = ["I need to", "how do I", "please help me", "is it possible to", "I'd like to"]
ENDINGS = ["", " today", " from the app", " as soon as I can", " online", " before the weekend"]
CLOSINGS = ["", ", thanks", ", if that is all right", ", it is urgent", ", many thanks"]
REQUESTS = {
    "balance": ["see my balance", "find out how much I have", "view my available funds"],
    "transfer": ["send money to a friend", "move cash to savings", "wire funds abroad"],
    "statement": ["download a statement", "list last month's payments", "export my history"],
    "address": ["update my address", "tell you that I moved", "change where my post goes"],
    "password": ["reset my password", "get back into my login", "choose a new passcode"],
    "loan": ["apply for a loan", "borrow for a car", "get a mortgage quote"],
    "branch": ["find the nearest branch", "check your opening hours", "book a visit"],
    "bill": ["pay my electricity bill", "set up a direct debit", "settle an invoice"],
    "close": ["close my account", "leave this bank", "cancel my membership"],
    "lost_card": ["report a lost card", "block my stolen card", "freeze a card that went missing"],
}

rng = random.Random(0)


def message(label: str) -> str:
    parts = [GREETINGS, OPENINGS, REQUESTS[label], ENDINGS, CLOSINGS]
    return "{}{} {}{}{}".format(*map(rng.choice, parts))


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for label in REQUESTS:
    lines = [message(label) + "\n" for _ in range(40 if label == "lost_card" else 120)]
    (folder / f"{label}.txt").write_text("".join(lines), encoding="utf-8")

shares = [0.02 if label == "lost_card" else 0.98 / 9 for label in REQUESTS]
traffic = rng.choices(list(REQUESTS), shares, k=2_000)
with (folder / "log.csv").open("w", encoding="utf-8", newline="") as file:
    rows = [(f"m{number}", message(label)) for number, label in enumerate(traffic)]
    csv.writer(file).writerows([("id", "text"), *rows])
