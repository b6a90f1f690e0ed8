#!/usr/bin/env python3
"""Draws docs/performance.svg, or the file that is named, from the tables of docs/performance.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[2] / "docs/performance.md"
# There is no background, so these have to stand out from both white and black.
INK, COLOURS = "#7b838d", {"HT": "#2f81f7", "classic": "#d9822b"}
STYLE: dict[Any, Any] = {
    "font.sans-serif": ["Verdana", "DejaVu Sans"],
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "text.color": INK,
    "ytick.color": INK,
}

Bar = tuple[str, str, float]  # The coder, the workload, and undula's rate over the peer's.
Rows = list[dict[str, str]]


def first_table(heading: str) -> Rows:
    section = PAGE.read_text(encoding="utf-8").split(f"## {heading}\n")[1]
    lines = re.findall(r"(?m)(?:^\|.*\n)+", section)[0].splitlines()
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]


def gpu_bars(rows: Rows) -> Iterator[Bar]:
    coder = ""
    for row in rows:
        coder = row["coder"] or coder
        yield coder, row["workload"], float(row["undula, CUDA"]) / float(row["nvJPEG2000"])


def cpu_bars(rows: Rows) -> Iterator[Bar]:
    for row in rows:
        for workload, cell in row.items():
            if ratio := re.search(r"([\d.]+)×", cell):
                yield row["coder"], workload, float(ratio[1])


def draw(axes: Axes, title: str, bars: list[Bar]) -> None:
    coders, workloads, ratios = zip(*bars, strict=True)
    # Each coder's name stands once, after a gap.
    names = list(dict.fromkeys(coders))
    places = [index + 0.6 * names.index(coder) for index, coder in enumerate(coders)]
    drawn = axes.barh(places, ratios, 0.75, color=[COLOURS[coder.split(",")[0]] for coder in coders])
    axes.bar_label(drawn, [f"{ratio:.{int(ratio < 10)}f}×" for ratio in ratios], padding=3)
    for name in names:
        place = places[coders.index(name)]
        axes.text(-0.17, place, name, ha="right", va="center", weight="bold", transform=axes.get_yaxis_transform())
    axes.axvline(1, color=INK, linewidth=1, zorder=0)
    axes.set_yticks(places, workloads)
    axes.set(xticks=[], frame_on=False, ylim=(places[-1] + 0.8, -0.8), xmargin=0.12)
    axes.tick_params(length=0)
    axes.set_title(title, x=-0.5, loc="left", weight="bold", size=10)


def main(path: Path) -> None:
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    figure.suptitle("How many times as fast undula is as the peer. The line is the peer's speed.", size=11)
    gpu, cpu = figure.subplots(2, 2, sharex="row", height_ratios=(14, 18))
    for column, work in enumerate(("Decoding", "Encoding")):
        draw(gpu[column], f"{work}: H100, beside nvJPEG2000", list(gpu_bars(first_table(f"{work} on the GPU"))))
        title = f"{work}: one core, beside OpenJPH or OpenJPEG"
        draw(cpu[column], title, list(cpu_bars(first_table(f"{work} on the CPU"))))
    figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    with matplotlib.rc_context(STYLE):
        main(Path(sys.argv[1]) if sys.argv[1:] else PAGE.with_suffix(".svg"))
