"""From a folder of labelled texts to a gated corrector. See docs/tutorial.md.

    pip install sentence-transformers
    python examples/gate_texts.py FOLDER NEW_CLASS

FOLDER holds one file for each class, CLASS.txt, with one text on each line.
"""

import argparse
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

import certify

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def read_texts(folder: Path) -> tuple[list[str], np.ndarray]:
    pairs = [
        (line.strip(), path.stem)
        for path in sorted(folder.glob("*.txt"))
        for line in path.read_text(encoding="utf-8-sig").splitlines()
        if line.strip()
    ]
    return [text for text, _ in pairs], np.array([label for _, label in pairs])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("new_class")
    parser.add_argument("--shots", type=int, default=10, help="the rest of the class is held out")
    parser.add_argument("--min-retention", type=float, default=0.99)
    parser.add_argument("--accept", action="append", help="transfer, if nothing is held out")
    parser.add_argument("--output", default="model.npz")
    arguments = parser.parse_args()

    texts, labels = read_texts(arguments.folder)
    is_new = labels == arguments.new_class
    if not np.any(is_new):
        parser.error(f"{arguments.folder} has no texts in {arguments.new_class}.txt")
    rows = SentenceTransformer(ENCODER).encode(texts, normalize_embeddings=True)
    examples = np.random.default_rng(0).permutation(rows[is_new])
    try:
        model = certify.fit(
            examples[: arguments.shots],
            rows[~is_new],
            legacy_labels=labels[~is_new],
            new=examples[arguments.shots :],
            kernel="linear",
            whiten=True,
            min_retention=arguments.min_retention,
            encoder=ENCODER,
        )
        model.save(arguments.output)
        certificate = certify.check(model, accept=arguments.accept)
    except certify.InputError as error:
        parser.error(str(error))
    print(certificate)
    return certificate.exit_code


if __name__ == "__main__":
    raise SystemExit(main())
