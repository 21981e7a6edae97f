"""Write examples/data: keyed rows of three shops, each with its own features and rule, and yearly rasters."""

from pathlib import Path

import numpy as np
import rasterio

DATA = Path(__file__).parent / "data"
WIDTHS = {"shoes": 8, "garden": 12, "toys": 20}

random = np.random.default_rng(7)
rules = {key: random.normal(size=width) for key, width in WIDTHS.items()}
for name, rows, unused in (("train", 100, 0), ("test", 30, 1)):  # the test rows never use a key's last feature
    with open(DATA / f"{name}.libsvm", "w", newline="\n") as file:
        for key in random.permutation(list(WIDTHS) * rows):
            indices = np.sort(random.choice(WIDTHS[key] - unused, 5, replace=False))
            values = random.normal(size=5).round(3)
            pairs = " ".join(f"{index}:{value}" for index, value in zip(indices, values, strict=True))
            file.write(f"{key}\x01{1 if rules[key][indices] @ values > 0 else -1} {pairs}\n")

# Daily logs with named features. Each shop's visitors click for reasons of their own, and nobody clicks at `lamps`.
NAMES = {"city": ["rome", "oslo", "lima", "pune"], "device": ["phone", "laptop"], "from": ["search", "mail", "ad"]}
tastes = {key: {f"{name}={value}": 2 * random.normal() for name in NAMES for value in NAMES[name]} for key in WIDTHS}
for day in ("2027-01-01", "2027-01-02", "2027-01-03"):
    (folder := DATA / "logs" / f"dt={day}").mkdir(parents=True, exist_ok=True)
    with open(folder / "part-00000", "w", newline="\n") as file:
        for key in random.permutation([*WIDTHS] * 60 + ["lamps"] * 4):
            features, pages = [f"{name}={random.choice(values)}" for name, values in NAMES.items()], random.normal()
            mean = sum(np.mean([tastes[key][f"{n}={v}"] for v in NAMES[n]]) for n in NAMES) if key in tastes else 0
            clicked = key in tastes and sum(map(tastes[key].get, features)) - mean + pages + random.normal() > 0
            file.write(f"{key}\x01{int(clicked)} {' '.join(f'{name}:1' for name in features)} pages:{pages:.2f}\n")

random = np.random.default_rng(8)
# The day of first bloom on an imaginary island: later in the north and uphill, and earlier each year in the east.
south, east = np.mgrid[0:1:80j, 0:1:120j]
angle, reach = np.arctan2(south - 0.5, east - 0.5), np.hypot(south - 0.5, east - 0.5)
land = reach < 0.4 + 0.05 * np.sin(3 * angle + 1) + 0.03 * np.sin(7 * angle) + 0.012 * np.sin(16 * angle)
lake = np.hypot(south - 0.62, 1.6 * (east - 0.62)) < 0.06
hills = np.exp(-(((east - 0.25 - 0.25 * south) / 0.07) ** 2)) * (1 + 0.3 * np.sin(19 * south))
profile = {"height": 80, "width": 120, "count": 1, "crs": "EPSG:4326", "compress": "deflate", "predictor": 2}
profile["transform"] = rasterio.Affine(0.05, 0, -36, 0, -0.05, 48)
(DATA / "tif").mkdir(exist_ok=True)
with rasterio.open(DATA / "mask.tif", "w", dtype="uint8", **profile) as raster:
    raster.write(land.astype("uint8"), 1)
for year in range(2000, 2016):
    days = 140 - 50 * south + 25 * hills - east * (year - 2000) + random.normal(0, 3) + random.normal(0, 1, land.shape)
    with rasterio.open(DATA / f"tif/bloom_{year}.tif", "w", dtype="int16", nodata=-9999, **profile) as raster:
        raster.write(np.where(land & ~lake, days.round(), -9999).astype("int16"), 1)
