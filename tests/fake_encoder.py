"""Stands in for sentence-transformers: a bag of words, whose weights a model's name seeds."""

import json
import zlib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

WIDTH = 48


@cache
def _word(seed, word):
    return np.random.default_rng(zlib.crc32(f"{seed} {word}".encode())).normal(size=WIDTH)


class SentenceTransformer:
    """A folder's modules.json holds its settings. `read` lists every text that was encoded."""

    max_seq_length = 32
    noise, rng, read = 0.0, np.random.default_rng(0), []

    def __init__(self, name, revision, trust_remote_code):
        assert trust_remote_code is False
        settings = {"seed": name}
        if Path(name).is_absolute() or "missing" in name:
            settings = json.loads(Path(name, "modules.json").read_text())
        self.seed, self.prompts = settings["seed"], settings.get("prompts", {})
        self.default_prompt_name = settings.get("default")
        self.model_card_data = SimpleNamespace(base_model_revision=revision or "c0ffee" * 6)

    def float(self):
        return self

    def tokenizer(self, text, truncation, max_length):
        return {"input_ids": ["[start]", *text.replace(",", " ").split()][:max_length]}

    def encode(self, texts, prompt, show_progress_bar):
        self.read.extend(texts)
        prompt = prompt or ""
        words = (self.tokenizer(prompt + t, True, self.max_seq_length)["input_ids"] for t in texts)
        rows = np.array([sum(_word(self.seed, word) for word in each) for each in words])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return rows + self.noise * self.rng.normal(size=rows.shape)
