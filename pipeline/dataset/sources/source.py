"""Where a dataset's rows come from, and the pass over them that every operation makes."""

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from pipeline.errors import DataLeftOutWarning, describe_left_out
from pipeline.formats.libsvm.parse import Buffers
from pipeline.rows import survey as surveys
from pipeline.rows.block import Block, Counters, select
from pipeline.rows.survey import Depth, Survey, Surveyor
from pipeline.scheduling import execution
from pipeline.storage.places import Place

Result = TypeVar("Result")
FindSpace = Callable[[], Buffers] | None


class Traits(NamedTuple):
    """What is true of all of a source's rows, and known without reading them."""

    keyed: bool
    labels: str
    index_base: int


class Part(ABC):
    """One partition, small enough to send to a worker. `number` is its place among the parts of a pass."""

    number: int

    @abstractmethod
    def blocks(self, key: str | None, space: FindSpace = None) -> Iterator[Block]:
        """The rows of one key, or all. Values may be put straight into `space()`."""

    def bounds(self) -> tuple[int, int]:
        """At least as many rows and stored values as there are. Called only if the source `has_bounds`."""
        raise NotImplementedError


class Source(ABC):
    """Shared by a dataset and its one-key views, so that they share what a pass has learned."""

    inputs: list[Place]
    rejects_place: Place | None = None  # until the rejects are saved there
    _survey: Survey | None = None

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @abstractmethod
    def parts(self, key: str | None) -> list[Any]:
        """Parts, or Futures of them, that hold all rows of the key, and maybe others."""

    @abstractmethod
    def size(self, key: str | None) -> int:
        """Roughly the bytes of the rows in those parts."""

    def has_bounds(self, key: str | None) -> bool:
        """Whether parts can cheaply and closely bound their rows."""
        return False

    def may_leave_out(self) -> bool:
        """Whether only a whole pass can tell that rows are missing or left out."""
        return False

    def known(self, key: str | None) -> Survey | None:
        """The survey of the key, or of all, if it takes no pass over the rows."""
        return self._survey and self._survey.only(key)

    def complete(self, survey: Survey) -> Survey:
        """Check a survey of the whole input, and add what the rows do not show."""
        return survey if self.traits.keyed else surveys.merge([survey, Survey.without_rows(0)])

    def remember(self, survey: Survey) -> None:
        self._survey = survey

    def places_to_see(self) -> list[Place]:
        """Enough of the input to tell whether a worker can see it."""
        return self.inputs[:1] + self.inputs[1:][-1:]


@dataclass(frozen=True)
class _Visit:
    action: Callable[[Part, Iterator[pa.Table]], Any]
    key: str | None
    depth: Depth
    spaces: list[Callable[[], Buffers]] | None

    def __call__(self, part: Part) -> tuple[Any, Survey]:
        surveyor = Surveyor(self.depth)
        result = self.action(part, self._tables(part, surveyor))
        return result, surveyor.result()

    def result(self, part: Part) -> Any:
        return self.action(part, self._tables(part, None))

    def _tables(self, part: Part, surveyor: Surveyor | None) -> Iterator[pa.Table]:
        blocks = part.blocks(None if surveyor else self.key, self.spaces[part.number] if self.spaces else None)
        for block in surveyor.watch(blocks) if surveyor else blocks:
            execution.stop_if_abandoned()
            yield select(block.table, self.key) if surveyor else block.table


def scan(
    source: Source,
    key: str | None,
    action: Callable[[Part, Iterator[pa.Table]], Result],
    stage: str,
    depth: Depth = Depth.KEYS,
    spaces: list[Callable[[], Buffers]] | None = None,
) -> tuple[list[Result], Survey]:
    """Call `action` on each part with the key's rows, which it must exhaust. The survey comes from the same pass."""
    known = source.known(key)
    parts = source.parts(key)
    execution.require_visible(*source.places_to_see())
    visit, check = _Visit(action, key, depth, spaces), _Visit(exhaust, key, depth, None).result
    if known and depth != Depth.LABELS:
        results, survey = execution.run(visit.result, parts, stage, check), known
    else:
        results, survey = execution.run_and_fold(visit, parts, surveys.merge, stage, check)
        survey = (
            source.complete(survey) if not known else replace(survey if survey.keys else known, counters=known.counters)
        )
        if not known and depth != Depth.TOTALS:
            source.remember(survey)
        survey = survey.only(key)
    report(survey.counters)
    return results, survey


def exhaust(part: Part, tables: Iterator[pa.Table]) -> int:
    return sum(table.num_rows for table in tables)


def survey_of(source: Source, key: str | None) -> Survey:
    if known := source.known(key):
        report(known.counters)
        return known
    return scan(source, key, exhaust, "reading")[1]


def report(counters: Counters) -> None:
    if not (counters.skipped or counters.dropped):
        return
    package, frame, level = str(Path(__file__).parents[1]), inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(describe_left_out(counters.skipped, counters.dropped), DataLeftOutWarning, stacklevel=level)
