"""Draws the ratios in a table of races.

Usage: python chart.py TABLE.md CHART.svg [--headlines]
"""

import re
import sys
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

ROW = re.compile(r"^\| (.+?) \| [\d.e+-]+ \| (.+?) \| [\d.e+-]+ \| ([\d.]+)× \|$", re.MULTILINE)
# The README's races, won and lost, with their names there.
HEADLINES = {
    "embeddings: Index, 1,000 in 100,000 × 128, euclidean, k=10": "Search: 1000 queries, 100,000 × 128",
    "embeddings: Index, 1,000 in 49,257 tokens × 768, cosine, k=10": "Search: 1000 queries, 49,257 × 768",
    "embeddings: Index, 1 in 49,257 tokens × 768, cosine, k=10": "Search: 1 query, 49,257 × 768",
    "points: Index, 100,000 in 1,000,000 × 3, k=8": "Search: 100,000 queries, a million 3-D points",
    "points: Index, 1 in 500,000 × 2, k=4": "Search: 1 query, 500,000 2-D points",
    "sample_logits 128,256, top-p": "Sampling: a top-p token of 128,256",
    "multinomial 1,000,000 of 1,000,000": "Sampling: a million weighted draws",
    "resample 100,000": "Sampling: resampling 100,000 particles",
    "trapezoid 2²⁴ with x, float64": "Series: the area under 2²⁴ samples",
    "binned_trapezoid 10⁷ in 1000 bins, float64": "Series: 10⁷ samples in 1000 bins",
    "grouped_trapezoid 2·10⁶ in 50,000 groups, float64": "Series: 50,000 groups of a table",
    "cosine 2048 × 2048 × 128": "cdist: cosine, 2048² × 128",
    "cdist 2048 × 2048 × 768": "cdist: Euclidean, 2048² × 768",
    "cdist 900 × 1100 × 3072": "cdist: Euclidean, 900 × 1100 × 3072",
    "cdist 1024 × 1024 × 128, p=2, with gradients": "cdist: Euclidean with gradients, 1024² × 128",
    "cdist 3 × 2 × 2, float64": "cdist: six distances",
}


def main(table: str, chart: str, *options: str) -> None:
    rows = [(work, peer, float(ratio)) for work, peer, ratio in ROW.findall(Path(table).read_text("utf-8"))]
    size = 8
    if "--headlines" in options:
        by_work = {work: rest for work, *rest in rows}
        rows, size = [(name, *by_work[work]) for work, name in HEADLINES.items()], 11
    works, _, ratios = zip(*rows, strict=True)
    # Text stays text, and equal tables give equal files.
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tercet", "font.size": size})
    figure = Figure(figsize=(8.5, 0.7 + 0.025 * size * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios]
    axes.barh(works, [ratio - 1 for ratio in ratios], left=1, color=colours)
    for place, (_, peer, ratio) in enumerate(rows):
        axes.text(1.06 * max(ratio, 1), place, f"{ratio:.3g}× {peer}", va="center")
    axes.set(xscale="log", xlim=(min(0.9, 0.9 * min(ratios)), 12 * max(ratios)), ylim=(len(rows), -1))
    axes.set_xlabel("Times as fast as the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(chart, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
