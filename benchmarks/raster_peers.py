"""What a user would write without vecpipe: python -m benchmarks.raster_peers rasterio|xarray FOLDER OUT"""

import sys
from pathlib import Path

import numpy as np


def with_rasterio(paths, mask_path, out):
    import pyarrow as pa
    import pyarrow.parquet as pq
    import rasterio

    rasters, mask = {path.stem: rasterio.open(path) for path in paths}, rasterio.open(mask_path)
    schema = pa.schema({"index": pa.int64()} | dict.fromkeys(rasters, pa.float64()))
    out.mkdir()
    with rasterio.Env(GDAL_CACHEMAX=64), pq.ParquetWriter(out / "part-0.parquet", schema) as writer:
        for top in range(0, mask.height, 256):
            window = (top, min(top + 256, mask.height)), (0, mask.width)
            keep = np.flatnonzero(mask.read(1, window=window) == 1)
            columns = {"index": keep + top * mask.width}
            for year, raster in rasters.items():
                cells = raster.read(1, window=window).ravel()[keep]
                scaled = cells.astype(float) * raster.scales[0] + raster.offsets[0]
                columns[year] = np.where(cells == raster.nodata, np.nan, scaled)
            writer.write_table(pa.table(columns))


def with_xarray(paths, mask_path, out):
    import rioxarray
    import xarray

    def load(path):
        raster = rioxarray.open_rasterio(path, mask_and_scale=True, chunks={"y": 256, "x": -1}, lock=False)
        return raster.sel(band=1, drop=True).drop_vars("spatial_ref")

    layers = {path.stem: load(path).astype(float) for path in paths} | {"keep": load(mask_path) == 1}
    cells = xarray.merge([layers], join="exact", combine_attrs="drop").stack(index=("y", "x"), create_index=False)
    frame = cells.drop_vars(["y", "x"]).to_dask_dataframe()
    frame[frame["keep"]].drop(columns="keep").to_parquet(out, write_index=False)


if __name__ == "__main__":
    peer, folder, out = {"rasterio": with_rasterio, "xarray": with_xarray}[sys.argv[1]], *map(Path, sys.argv[2:])
    peer(sorted(folder.glob("tif/*.tif")), folder / "mask.tif", out)
