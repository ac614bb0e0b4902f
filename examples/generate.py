"""Continues a prompt several ways with distilgpt2, and ranks the texts by the model's own log-probability.

Usage: python generate.py [PROMPT]

Needs safetensors and huggingface_hub. The first run downloads the model, which NumPy then runs.
"""

import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

import tercet

HEAD_WIDTH = 64


def next_logits(model: dict[str, NDArray], tokens: NDArray) -> NDArray:
    """GPT-2, for texts of equal length."""

    def linear(x: NDArray, name: str) -> NDArray:
        return x @ model[f"{name}.weight"] + model[f"{name}.bias"]

    def normalised(x: NDArray, name: str) -> NDArray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * model[f"{name}.weight"] + model[f"{name}.bias"]

    texts, length = tokens.shape
    state = model["wte.weight"][tokens] + model["wpe.weight"][:length]
    for layer in range(sum(name.endswith("ln_1.bias") for name in model)):
        heads = linear(normalised(state, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        query, key, value = heads.reshape(texts, length, 3, -1, HEAD_WIDTH).transpose(2, 0, 3, 1, 4)
        scores = np.where(np.tri(length, dtype=bool), query @ key.mT / HEAD_WIDTH**0.5, -np.inf)
        attended = (tercet.filtered_softmax(scores) @ value).swapaxes(1, 2).reshape(state.shape)
        state = state + linear(attended, f"h.{layer}.attn.c_proj")
        x = linear(normalised(state, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
        gelu = 0.5 * x * (1 + np.tanh(0.7978846 * x * (1 + 0.044715 * x * x)))
        state = state + linear(gelu, f"h.{layer}.mlp.c_proj")
    return normalised(state[:, -1], "ln_f") @ model["wte.weight"].T


def generate(
    model: dict[str, NDArray], prompt: list[int], seeds: list[int], length: int
) -> tuple[NDArray, NDArray]:
    """A text for each seed, and its log-probability."""
    tokens, scores = np.tile(prompt, (len(seeds), 1)), np.zeros(len(seeds))
    for step in range(length):
        logits = next_logits(model, tokens)
        drawn = tercet.sample_logits(
            logits, temperature=0.8, top_p=0.9, seed=seeds, step=step, logprobs="raw"
        )
        tokens, scores = np.column_stack([tokens, drawn.indices]), scores + drawn.logprobs
    return tokens, scores


def main(folder: Path, prompt: str) -> None:
    weights = load_file(folder / "model.safetensors")
    model = {name.removeprefix("transformer."): array for name, array in weights.items()}
    # A token spells bytes, with the unprintable ones moved past 255.
    moved = {256 + place: byte for place, byte in enumerate([*range(33), *range(127, 161), 173])}
    vocabulary = json.loads((folder / "vocab.json").read_text("utf-8"))
    spellings = {number: token.translate(moved).encode("latin-1") for token, number in vocabulary.items()}
    tokens, rest = [], prompt.encode()
    while rest:  # the longest match stands in for the model's own merges
        tokens.append(
            max((n for n in spellings if rest.startswith(spellings[n])), key=lambda n: len(spellings[n]))
        )
        rest = rest.removeprefix(spellings[tokens[-1]])

    texts, scores = generate(model, tokens, seeds=[1, 2, 3], length=20)
    for best in np.argsort(-scores):
        text = b"".join(map(spellings.get, texts[best])).decode(errors="replace")
        print(f"{scores[best]:6.1f}  {text!r}")


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    folder = snapshot_download("distilbert/distilgpt2", allow_patterns=["model.safetensors", "vocab.json"])
    main(Path(folder), " ".join(sys.argv[1:]) or "The old lighthouse keeper")
