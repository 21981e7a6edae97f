"""Keeping a dataset's rows in memory."""

from collections.abc import Iterator

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.plan import Plan
from pipeline.dataset.sources.memory import MemoryPartition, MemorySource

_CHUNK_BYTES = 64 << 20


def persist(plan: Plan) -> Plan:
    partitions, found = plan.scan(_hold, "reading", keep=True)
    return Plan(MemorySource(partitions, plan.metadata, found, plan.source.roots), plan.dtype, plan.keys)


def _hold(number: int, tables: Iterator[pa.Table]) -> MemoryPartition:
    joined = [table.combine_chunks() for table in arrays.gather(tables, _CHUNK_BYTES)]
    return MemoryPartition(arrays.concatenate(joined) if joined else None)
