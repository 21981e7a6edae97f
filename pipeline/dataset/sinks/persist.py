"""Keeping a dataset's rows in memory."""

from collections.abc import Iterator

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.origin import Origin
from pipeline.dataset.plan import Plan
from pipeline.dataset.sources.base import Request
from pipeline.dataset.sources.memory import MemoryPartition, MemorySource

_CHUNK_BYTES = 64 << 20


def persist(plan: Plan) -> Plan:
    """Rows keep their positions, so that a split of them is the one that their source gives."""
    partitions, found = plan.scan(_hold, "reading", request=Request(positions=True), keep=True)
    metadata = plan.metadata._replace(schema=found.schema, labels=plan.labels(found), width=None)
    return Plan(Origin(MemorySource(partitions, metadata, found, plan.source.roots)), plan.dtype)


def _hold(number: int, tables: Iterator[pa.Table]) -> MemoryPartition:
    joined = [table.combine_chunks() for table in arrays.gather(tables, _CHUNK_BYTES)]
    return MemoryPartition(arrays.concatenate(joined) if joined else None)
