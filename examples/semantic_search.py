"""Finds words of like meaning among a language model's 50,257 token embeddings, with a saved index.

Usage: python semantic_search.py [WORD ...]

Needs safetensors and huggingface_hub. The first run downloads distilgpt2 and builds the index.
"""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors import safe_open

import tercet


def build(model: Path, path: Path) -> None:
    with safe_open(model / "model.safetensors", "np") as file:
        embeddings = file.get_tensor("transformer.wte.weight")
    tercet.Index(embeddings, metric="cosine").save(path)


def main(model: Path, path: Path, words: list[str], k: int = 6) -> None:
    if not path.exists():
        build(model, path)
    index = tercet.Index.load(path, mmap=True)  # the rows stay on disk

    # A row's number is its token's. A token that starts a word begins with Ġ.
    numbers = json.loads((model / "vocab.json").read_text("utf-8"))
    tokens = sorted(numbers, key=numbers.get)
    is_word = np.array([token[0] == "Ġ" and token[1:].isalpha() and token[1:].islower() for token in tokens])
    for word in words:
        own = numbers.get(f"Ġ{word}")
        if own is None:
            print(f"{word}: not among the model's tokens")
            continue
        wanted = is_word.copy()
        wanted[own] = False
        found = index.nearest(index.rows(own), k, y_mask=wanted)
        matches = [
            f"{tokens[number][1:]} {1 - distance:.2f}" for distance, number in zip(*found, strict=True)
        ]
        print(f"{word}: {', '.join(matches)}")


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    folder = snapshot_download("distilbert/distilgpt2", allow_patterns=["model.safetensors", "vocab.json"])
    Path("build").mkdir(exist_ok=True)
    main(Path(folder), Path("build/tokens.index"), sys.argv[1:] or ["river", "doctor", "angry"])
