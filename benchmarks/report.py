"""The tables in docs/benchmarks.md, and the chart that is drawn from them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "benchmarks.md"
CHARTED = re.compile(
    r"^(.*, 250 MB|keyed text to .*|widths per key|`map_keys`, 200 keys|`dump.*|.*rows, whole process)$"
)


def write_table(section, rows):
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    PAGE.write_text(
        re.sub(rf"(?s)(<!-- {section} -->\n).*?(<!-- end -->)", lambda m: m[1] + table + m[2], PAGE.read_text())
    )


def draw_chart():
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in PAGE.read_text().splitlines()]
    bars = [
        (f"{row[0]}  (vs {row[2]})".replace("`", ""), float(row[4][:-1]))
        for row in rows
        if len(row) == 6 and CHARTED.match(row[0]) and row[4].endswith("x")
    ]
    bars = [(f"object file: {title}" if "rows, whole process" in title else title, ratio) for title, ratio in bars]
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "vecpipe", "font.size": 9})
    figure = Figure(figsize=(8.5, 0.8 + 0.27 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(*zip(*bars[::-1], strict=True), color="#2a6f97"), fmt="%.1fx", padding=3)
    axes.axvline(1, color="#888", linewidth=0.8)
    axes.set(xlabel="times as fast as the peer, on two cores", ymargin=0.01, xmargin=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
