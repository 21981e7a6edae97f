"""From yearly GeoTIFFs to Parquet, to k-means, to a map: python examples/cluster_map.py [FOLDER]"""

import subprocess
import sys
from pathlib import Path

from sklearn.cluster import KMeans

import pipeline

data, out = Path(__file__).parent / "data", Path(sys.argv[1] if sys.argv[1:] else "demo-output")

stack = pipeline.read_grid_frame(data / "tif", mask=data / "mask.tif")
pipeline.write_grid(stack, out / "bloom.parquet", overwrite=True)

cells = pipeline.read_grid_frame(out / "bloom.parquet").dropna().compute()  # the lake has no values
model = KMeans(6, n_init=3, random_state=0).fit(cells.drop(columns="index"))
clusters = cells[["index"]].assign(cluster=model.labels_)

pipeline.write_geotiff(clusters, out / "clusters.tif", like=out / "bloom.parquet", overwrite=True)
pipeline.write_grid(clusters, out / "clusters.parquet", overwrite=True)
command = ["map", out / "clusters.parquet", out / "clusters.png", "--overwrite"]
subprocess.run([sys.executable, "-m", "pipeline", *command], check=True)
