"""What a user's models cost the workers of a cluster."""

import re
import time
from contextlib import contextmanager
from pathlib import Path

import distributed
import numpy as np

import pipeline
from benchmarks.generate import DATA, MB
from benchmarks.measure import duration

LOOPBACK = "127.0.0.1"


@contextmanager
def two_workers(memory="auto"):
    addresses = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "worker_dashboard_address": f"{LOOPBACK}:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, protocol="tcp", memory_limit=memory, **addresses
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def peak_bytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


class Model:
    def __init__(self, size):
        self.weights = np.random.default_rng(0).random(size // 8)

    def predict(self, X):
        return np.full(X.shape[0], self.weights[0])


def with_map_keys(data, models):
    return data.map_keys(lambda key, examples: models[key].predict(examples.X).sum())


def with_predict(data, models):
    return data.predict(models).compute()


def measure(job, keys, model_bytes, memory):
    """The job's time, and the larger worker's peak memory."""
    path = DATA / f"keys-{keys}.libsvm"
    DATA.mkdir(exist_ok=True)
    path.write_text("".join(f"k{row % keys}\x011 1:1 2:{row}\n" for row in range(400_000)))
    models = {f"k{key}": Model(max(model_bytes // keys, 8)) for key in range(keys)}
    with two_workers(memory) as client:
        start = time.perf_counter()
        job(pipeline.read_libsvm(path, blocksize=path.stat().st_size // 16), models)
        return time.perf_counter() - start, max(client.run(peak_bytes).values())


def run():
    for name, job, least in [("`map_keys`", with_map_keys, "500MB"), ("`predict`", with_predict, "1GB")]:
        for keys, size, memory in [(200, 100 * MB, "4GB"), (50_000, 40 * MB, least)]:
            (_, without), (seconds, peak) = (measure(job, keys, model_bytes, memory) for model_bytes in (0, size))
            copies = (peak - without) / size
            yield {
                "work": f"{name}, {size // MB} MB of models for {keys:,} keys, workers of {memory}",
                "time": duration(seconds),
                "a worker's peak": f"{peak / MB:.0f} MB",
                "copies of the models": f"{copies:.1f}",
                "target": "2" + ("" if copies < 2.05 else ", **missed**"),
            }
