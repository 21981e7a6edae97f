"""What every step provides."""

import uuid
from abc import ABC, abstractmethod
from typing import ClassVar

import pyarrow as pa

from pipeline.rows.block import Block
from pipeline.rows.examples import Converter
from pipeline.rows.statistics import Statistics


class Step(ABC):
    """A function from block to block, which runs in the task that reads the block. It never gets an empty one."""

    name: ClassVar[str]
    batch_bytes: int = 0  # blocks are first joined up to this size
    joins_partitions: bool = False  # on threads, so are partitions, at the cost of fewer tasks
    calls_user: ClassVar[bool] = False  # and so may turn out to need the source's statistics
    needs_positions: ClassVar[bool] = False
    keeps_keys: ClassVar[bool] = True  # each row that is left keeps its key and its width
    reports: ClassVar[bool] = False  # it adds to the block's counters, or a column whose type only the rows show

    def __init__(self) -> None:
        self.token = uuid.uuid4().hex

    @abstractmethod
    def __call__(self, block: Block, converter: Converter) -> Block: ...

    def schema(self, before: pa.Schema) -> pa.Schema:
        """The columns after this step, as far as they are known without running it."""
        return before

    def check(self, after: Statistics, source: Statistics) -> None:  # noqa: B027
        """Raise for what only a whole pass can show."""
