"""Write made-up messages to a bank: python examples/make_texts.py FOLDER

examples.txt   ten messages about a lost card, a class that the classifier lacks
held_out.txt   sixty more, which the patch never sees
train.csv      messages of the classes that it knows: text, label
log.csv        traffic, of which 3% is about a lost card: id, time, text, predicted
truth.csv      the true class of each message of every log, to answer from: id, label

The guides go on with these:

fraud.txt      ten messages of a second class that it lacks
mistakes.txt   ten about a direct debit, which in April it takes for a transfer
april.csv      later traffic, with both new classes
may.csv        later still, with the answers of a `retrained` classifier and of a `judge`
"""

import csv
import datetime
import random
import sys
from pathlib import Path

GREETINGS = ["", "hello, ", "good morning, ", "quick question: ", "sorry to bother you, ", "hi, "]
OPENINGS = ["I need to", "how do I", "please help me", "is it possible to", "I'd like to"]
ENDINGS = ["", " today", " from the app", " as soon as I can", " online", " before the weekend"]
CLOSINGS = ["", ", thanks", ", if that is all right", ", it is urgent", ", many thanks", " please"]
REQUESTS = {
    "balance": ["see my balance", "find out how much I have", "view my available funds"],
    "transfer": ["send money to a friend", "move cash to savings", "wire funds abroad"],
    "statement": ["download a statement", "list last month's payments", "export my history"],
    "address": ["update my address", "tell you that I moved", "change where my post goes"],
    "password": ["reset my password", "get back into my login", "choose a new passcode"],
    "loan": ["apply for a loan", "borrow for a car", "get a mortgage quote"],
    "branch": ["find the nearest branch", "check your opening hours", "book a visit"],
    "bill": ["pay my electricity bill", "set up a direct debit", "settle an invoice"],
    "new_card": ["order a second card", "activate my new card", "track the card that you sent"],
    "lost_card": ["report a lost card", "block my stolen card", "freeze a card that went missing"],
}
*KNOWN, NEW = REQUESTS

rng = random.Random(0)
said = set()


def message(label: str) -> str:
    """Each is said once, so that every row is a draw of its own."""
    parts = [GREETINGS, OPENINGS, REQUESTS[label], ENDINGS, CLOSINGS]
    while (text := "{}{} {}{}{}".format(*map(rng.choice, parts))) in said:
        pass
    said.add(text)
    return text


def predicted(label: str) -> str:
    """A lost card goes to the nearest class that the classifier has, and it errs on one in 25."""
    if label == NEW:
        return "new_card"
    return rng.choice(KNOWN) if rng.random() < 0.04 else label


def write(name: str, header: list[str], rows: list[list[str]]) -> None:
    with (folder / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for name, count in (("examples.txt", 10), ("held_out.txt", 60)):
    (folder / name).write_text("".join(f"{message(NEW)}\n" for _ in range(count)), encoding="utf-8")
write("train.csv", ["text", "label"], [[message(c), c] for c in rng.choices(KNOWN, k=1_200)])

truth = rng.choices([*KNOWN, NEW], [0.97 / len(KNOWN)] * len(KNOWN) + [0.03], k=2_000)
start, gap = datetime.datetime(2026, 3, 2, 8), datetime.timedelta(minutes=7)
log = [[f"m{at}", str(start + at * gap), message(c), predicted(c)] for at, c in enumerate(truth)]
write("log.csv", ["id", "time", "text", "predicted"], log)
labels = [[f"m{at}", label] for at, label in enumerate(truth)]

REQUESTS["fraud"] = ["dispute a strange charge", "report a scam charge", "undo a fraudulent charge"]
fraud = [message("fraud") for _ in range(10)]
debits = [text for text in (message("bill") for _ in range(60)) if "direct debit" in text]
for name, texts in (("fraud.txt", fraud), ("mistakes.txt", debits[:10])):
    (folder / name).write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")

for month in ("april", "may"):
    truth = rng.choices(
        [*KNOWN, NEW, "fraud"], [0.94 / len(KNOWN)] * len(KNOWN) + [0.03] * 2, k=1_500
    )
    log = []
    for at, label in enumerate(truth):
        text, answer = message(label), predicted("bill" if label == "fraud" else label)
        if month == "april":
            log.append([f"april{at}", text, "transfer" if "direct debit" in text else answer])
        else:
            guesses = [rng.choice(KNOWN) if rng.random() < rate else label for rate in (0.01, 0.05)]
            log.append([f"may{at}", text, answer, *guesses])
        labels.append([log[-1][0], label])
    write(f"{month}.csv", ["id", "text", "predicted", "retrained", "judge"][: len(log[0])], log)
write("truth.csv", ["id", "label"], labels)
