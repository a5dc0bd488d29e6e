#!/usr/bin/env python3
"""Draws the curves that a comparison has saved with --save, side by side in one picture. Needs matplotlib."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from comparison import format_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", type=Path)
    parser.add_argument("picture", type=Path, help="such as out.svg")
    parser.add_argument("--columns", type=int, default=2)
    parser.add_argument("--only", default="", metavar="TEXT", help="the charts that have this in their title")
    arguments = parser.parse_args()
    charts: dict[str, dict[str, dict[str, float]]] = json.loads(arguments.curves.read_text())
    charts = {title: curves for title, curves in charts.items() if arguments.only in title}
    if not charts:
        parser.error(f"no chart has {arguments.only!r} in its title")
    rows = -(-len(charts) // arguments.columns)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "peerloom", "font.size": 9})
    figure = plt.figure(figsize=(4.6 * arguments.columns, 3.3 * rows), layout="constrained")
    for number, (title, curves) in enumerate(charts.items(), 1):
        axes = figure.add_subplot(rows, arguments.columns, number, title=title, ylabel="microseconds")
        for name, curve in curves.items():
            style = "o-" if name.startswith("Peerloom") else "--"
            axes.loglog([int(size) for size in curve], list(curve.values()), style, label=name, markersize=3)
        sizes = sorted({int(size) for curve in curves.values() for size in curve})
        shown = sizes[:: -(-len(sizes) // 6)]
        axes.set_xticks(shown, [format_bytes(size) for size in shown])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend(fontsize=7)
    figure.savefig(arguments.picture, metadata={"Date": None} if arguments.picture.suffix == ".svg" else None)


if __name__ == "__main__":
    main()
