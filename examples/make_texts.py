"""Write a toy folder of labelled texts, from templates: python examples/make_texts.py FOLDER"""

import sys
from itertools import product
from pathlib import Path

OPENINGS = ["I need to", "how do I", "please help me", "is it possible to", "I'd like to"]
ENDINGS = ["", " today", " from the app", " as soon as I can"]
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

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for label, requests in REQUESTS.items():
    lines = [f"{a} {b}{c}\n" for a, b, c in product(OPENINGS, requests, ENDINGS)]
    (folder / f"{label}.txt").write_text("".join(lines), encoding="utf-8")
