"""The tables in docs/benchmarks.md, and the chart that is drawn from them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "benchmarks.md"
CHARTED = {  # the work as the tables name it, and as the chart does
    **{
        f"{shape}, 250 MB, AVX2 alone": f"text to a matrix, AVX2: {shape}"
        for shape in ("tfidf", "one hot", "dense 17 digits", "six digits", "letor")
    },
    "widths per key": "keyed text: widths per key",
    "keyed text to Parquet": "keyed text to Parquet",
    "keyed text to Parquet, process, 2.5 GB": "the same by the command, 2.5 GB",
    "our Parquet to a matrix, folders": "that Parquet to a matrix",
    "`predict`, 200 keys": "scores from 200 models",
    "dense rows, warm": "object file to Parquet",
    "striped rasters, whole process": "striped rasters to Parquet",
    "tiled rasters, whole process": "tiled rasters to Parquet",
}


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
    bars, labels = [], []
    for work, title in CHARTED.items():
        ratios = sorted(
            (float(row[4][:-1]), row[2].replace("`", "")) for row in rows if len(row) == 6 and row[0] == work
        )
        bars.append((title, ratios[0][0]))
        labels.append(";  ".join(f"{ratio:.1f}x {peer}" for ratio, peer in ratios))
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "vecpipe", "font.size": 9})
    figure = Figure(figsize=(8.5, 0.8 + 0.27 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(*zip(*bars[::-1], strict=True), color="#2a6f97"), labels[::-1], padding=3)
    axes.axvline(1, color="#888", linewidth=0.8)
    axes.set(xlabel="times as fast as the strongest peer, on two cores", ymargin=0.01, xmargin=0.45)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
