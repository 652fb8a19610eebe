"""Show that a patch helps, from an unlabelled log and a few labels: python examples/audit.py

It writes model.npz, log.parquet and sheet.csv in the folder given (by default audit-demo), so that
the commands of docs/guides/audit.md can be tried on them.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import certify

TOPICS = {
    "delivery": ["Where is my {}?", "My {} has still not arrived", "When will you ship the {}?"],
    "billing": ["I was charged twice for the {}", "Send me the invoice for my {}"],
    "support": ["How do I set up the {}?", "My {} will not switch on", "Is there a {} manual?"],
    "refund": ["I want my money back for the {}", "Please refund the {}", "Can I return this {}?"],
}
THINGS = ["kettle", "lamp", "router", "printer", "heater", "camera", "speaker", "monitor"]
rng = np.random.default_rng(1)


def messages(count: int, shares: list[float]) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Made-up topics and texts, and stand-in embeddings: each topic lies 5 along its own axis."""
    codes = rng.choice(len(TOPICS), count, p=shares)
    topics = np.array(list(TOPICS))[codes]
    texts = [
        f"{rng.choice(TOPICS[topic]).format(rng.choice(THINGS))} (order {rng.integers(10**5)})"
        for topic in topics
    ]
    return topics, texts, np.float32(rng.normal(size=(count, 16)) + 5 * np.eye(16)[codes])


folder = Path(sys.argv[1] if len(sys.argv) > 1 else "audit-demo")
folder.mkdir(exist_ok=True)

# The frozen classifier knows three topics. Ten examples teach a patch the fourth.
old_topics, _, old_rows = messages(8_000, [0.4, 0.3, 0.3, 0])
examples = messages(10, [0, 0, 0, 1])[2]
model = certify.fit(examples, old_rows, legacy_labels=old_topics, target="refund", prevalence=0.01)
model.save(folder / "model.npz")

# 1% of traffic is the new class. The log holds no labels.
truth, texts, rows = messages(20_000, [0.4, 0.3, 0.29, 0.01])
log = {
    "id": [f"m{number}" for number in range(len(rows))],
    "text": texts,
    "predicted": np.array(list(TOPICS))[rows[:, :3].argmax(axis=1)],
    "embedding": list(rows),
}
parquet.write_table(pa.table(log), folder / "log.parquet")

change = {"log": folder / "log.parquet", "prediction_column": "predicted"}
sheet = certify.sample(model, **change, rows=30)
for line in sheet:
    line["label"] = truth[line["row"]]  # this is the labeller's job
if not (folder / "sheet.csv").exists():
    sheet.save(folder / "sheet.csv")
print(certify.audit(model, **change, answers=sheet))
