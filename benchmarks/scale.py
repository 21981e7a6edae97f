"""Time and peak memory as inputs grow, and the graph for 1 TB. It needs 40 GB of free disk."""

import gzip
import resource
import sys
import time

import numpy as np
import pyarrow as pa

import pipeline
from benchmarks import generate as shapes
from benchmarks.generate import DATA, MB, text_file
from benchmarks.grids import object_file
from benchmarks.measure import OUT, VECPIPE, clear, duration, process
from pipeline.dataset.grouping import shuffle
from pipeline.dataset.grouping.runs import Run
from tests import object_files

SIZES = 250 * MB, 2500 * MB, 10_000 * MB
BATCHES = "import sys, pipeline; print(sum(map(len, pipeline.read_libsvm(sys.argv[1]).batches(8192, shuffle=True))))"
WORK = DATA / "scale"


def row(work, finished, size):
    per_gb = f"{finished.seconds / size * 1e9:.1f}"
    return {
        "work": work,
        "time": duration(finished.seconds),
        "s per GB": per_gb,
        "peak memory": f"{finished.peak_bytes / MB:.0f} MB",
    }


def both_commands(title, path, size, rows, *flags):
    runs = 3 if size < 1000 * MB else 1
    converted = process([*VECPIPE, "convert", path, OUT, *flags], runs)
    assert f"{rows:,} rows" in converted.output and f"{rows:,} rows" in repr(pipeline.read_parquet(OUT))
    yield row(f"convert, {title}", converted, size)
    inspected = process([*VECPIPE, "inspect", path], runs)
    assert f"{rows:,} rows" in inspected.output
    yield row(f"inspect, {title}", inspected, size)


def repeated(piece, times, files=1):
    """A folder of files that hold this piece so many times in all."""
    clear(WORK)
    WORK.mkdir()
    lines = piece.splitlines(keepends=True) if files > 1 else [piece]
    shares = max(files // times, 1)
    for number in range(files):
        with open(WORK / f"part-{number}", "wb") as file:
            for _ in range(max(times // files, 1)):
                file.write(b"".join(lines[number % shares :: shares]))
    return WORK


def texts():
    even, skewed = (text_file(shape, 25 * MB).read_bytes() for shape in (shapes.keyed, shapes.skewed))
    kinds = {
        "200 keys": (even, even, 1),
        "one key with 90% of the rows": (skewed, skewed, 1),
        "one .gz file": (even, gzip.compress(even, 6), 1),
        "10,000 files": (even, even, 10_000),
    }
    for title, (text, stored, files) in kinds.items():
        for size in SIZES if title == "200 keys" else SIZES[1:2]:
            times = size // (25 * MB)
            path = repeated(stored, times, files)
            yield from both_commands(f"{title}, {size / 1e9:g} GB", path, size, text.count(b"\n") * times)
            if size == SIZES[-1]:
                finished = process([sys.executable, "-c", BATCHES, path])
                assert int(finished.output.split()[0]) == text.count(b"\n") * times
                yield row(f"shuffled `batches`, {title}, {size / 1e9:g} GB", finished, size)


def many_keys():
    bodies = text_file(shapes.six_digits, 25 * MB).read_bytes().splitlines(keepends=True)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    for keys, layout in ((100_000, "folders"), (1_000_000, "flat")):
        text = b"".join(b"k%d\x01%b" % (n * 7919 % keys, bodies[n % len(bodies)]) for n in range(1_000_000))
        title = f"{keys:,} keys, {layout}, {2 * len(text) / 1e9:.1f} GB, `ulimit -n 256`"
        yield from both_commands(title, repeated(text, 2), 2 * len(text), 2_000_000, "--layout", layout)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def real_grids():
    path = object_file(10_000_000, 64, "sparse", "doy")
    size = sum(part.stat().st_size for part in path.glob("part-*"))
    yield row(
        "grid, 10 M x 36 in 64 parts",
        process([*VECPIPE, "grid", path, OUT, "--years", "1980:2015", "--row-number"], 2),
        size,
    )
    yield row("inspect, the same", process([*VECPIPE, "inspect", path]), size)
    clear(path)
    year = (np.random.default_rng(0).integers(240, 720, 10_000_000) / 4).astype(">f8")
    for codec in (None, "deflate"):
        clear(WORK)
        for number, rows in enumerate((20, 16)):
            object_files.write_part(
                WORK / f"part-{number:05}", [np.tile(year[:5000], 2000) if codec else year] * rows, codec
            )
        finished = process([*VECPIPE, "grid", WORK, OUT, "--transpose"])
        assert "10,000,000 rows x 36 columns" in finished.output
        yield row(f"grid `--transpose`, 36 x 10 M, {codec or 'uncompressed'}", finished, 36 * year.nbytes)


def simulated_spills(count, keys, random):
    """Indices like those of partitions whose rows are spread evenly over the keys."""
    pages = (64 << 20) // shuffle.SMALLEST_PAGE_BYTES
    ends = np.arange(pages + 1) * shuffle.SMALLEST_PAGE_BYTES
    edges = (keys.take(np.sort(random.integers(len(keys), size=pages + 1))) for _ in range(count))
    return [Run(None, ends, np.diff(ends), own[:-1], own[1:]) for own in edges]


def one_terabyte():
    clear(WORK)
    WORK.mkdir()
    keys, random = pa.array([f"k{n:06}" for n in range(100_000)], pa.large_string()), np.random.default_rng(0)
    for size in (10**11, 10**12):
        with open(WORK / "sparse", "wb") as file:
            file.write(b"k\x011 1:1\n")
            file.truncate(size)
        start = time.perf_counter()
        partitions = len(pipeline.read_libsvm(WORK).bag.dask)
        building = time.perf_counter() - start
        spills = simulated_spills(partitions, keys, random)
        start = time.perf_counter()
        groups = shuffle.plan_level([[spill] for spill in spills], shuffle.FAN_IN)
        planning = time.perf_counter() - start
        merges, reads = sum(map(len, groups)), max(len(bucket.reads) for buckets in groups for bucket in buckets)
        work = f"simulated {size / 1e12:g} TB, 100,000 keys: {partitions:,} parse tasks, "
        work += f"then {merges:,} merge tasks of at most {reads} reads; one staged file each"
        yield {
            "work": work,
            "time": f"{duration(building)} to build the graph, {duration(planning)} to plan the merge",
            "s per GB": "",
            "peak memory": "",
        }


def run():
    for part in (texts, many_keys, real_grids, one_terabyte):
        yield from part()
    clear(WORK)
    clear()
