"""python -m benchmarks SECTION...: run these sections, and rewrite their tables in docs/benchmarks.md."""

import importlib
import sys
import warnings

from benchmarks import report

warnings.simplefilter("ignore")
for section in sys.argv[1:]:
    rows = []
    for row in importlib.import_module(f"benchmarks.{section}").run():
        print(*row.values(), sep=" | ", flush=True)
        rows.append(row)
    report.write_table(section, rows)
report.draw_chart()
