"""Rasters on a store, and on a cluster."""

import json

import pytest
import rasterio

import pipeline
from pipeline.storage.remote import RemotePlace
from tests.helpers import same_bits, vecpipe
from tests.rasters import write_stack


@pytest.mark.parametrize("on_cluster", [False, True])
def test_rasters_to_a_map_on_the_store(s3, tmp_path, request, on_cluster):
    store, url, options = s3
    index, values = write_stack(tmp_path, shape=(40, 30))
    store.put(f"{tmp_path}/", f"{url}/", recursive=True)
    flags = ["--storage-options", json.dumps(options), "--blocksize", 5000]
    flags += ["--scheduler", request.getfixturevalue("cluster").address] if on_cluster else []
    vecpipe("grid", f"{url}/tif/*.tif", f"{url}/grid", "--mask", f"{url}/mask.tif", *flags)
    assert same_bits(pipeline.read_grid(f"{url}/grid", storage_options=options).compute(), values)
    vecpipe("map", f"{url}/grid", f"{url}/map.tif", *flags)
    with rasterio.MemoryFile(store.cat(f"{url}/map.tif")) as memory, memory.open() as raster:
        assert same_bits(raster.read().reshape(3, -1)[:, index].T, values)


def test_a_failed_request_or_a_changed_raster_is_not_taken_for_data(s3, tmp_path, monkeypatch):
    store, url, options = s3
    write_stack(tmp_path, shape=(400, 300))
    store.put(f"{tmp_path}/tif", f"{url}/tif", recursive=True)
    grid, read = pipeline.read_grid(f"{url}/tif", storage_options=options), RemotePlace.read

    def refuse_later_bytes(place, start, stop):
        if start:
            raise PermissionError("the token has expired")
        return read(place, start, stop)

    with monkeypatch.context() as patch, pytest.raises(PermissionError, match="expired"):
        patch.setattr(RemotePlace, "read", refuse_later_bytes)
        grid.compute()
    store.put(f"{tmp_path}/tif/1981.tif", f"{url}/tif/1980.tif")
    with pytest.raises(OSError, match=r"changed.*1980\.tif"):
        grid.compute()
