"""Write the small keyed files in examples/data: three shops, each with its own features and its own rule."""

from pathlib import Path

import numpy as np

WIDTHS = {"shoes": 8, "garden": 12, "toys": 20}

random = np.random.default_rng(7)
rules = {key: random.normal(size=width) for key, width in WIDTHS.items()}
for name, rows, unused in (("train", 100, 0), ("test", 30, 1)):  # the test rows never use a key's last feature
    with open(Path(__file__).parent / "data" / f"{name}.libsvm", "w", newline="\n") as file:
        for key in random.permutation(list(WIDTHS) * rows):
            indices = np.sort(random.choice(WIDTHS[key] - unused, 5, replace=False))
            values = random.normal(size=5).round(3)
            pairs = " ".join(f"{index}:{value}" for index, value in zip(indices, values, strict=True))
            file.write(f"{key}\x01{1 if rules[key][indices] @ values > 0 else -1} {pairs}\n")
