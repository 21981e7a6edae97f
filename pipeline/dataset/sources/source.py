"""Where a dataset's rows come from, and the pass over them that every operation makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from pipeline.errors import describe_left_out, warn_left_out
from pipeline.formats.libsvm.parse import Buffers
from pipeline.rows import survey as surveys
from pipeline.rows.block import Block, Counters, changed_input, select
from pipeline.rows.columns import unify
from pipeline.rows.survey import Depth, Survey, Surveyor
from pipeline.scheduling import execution
from pipeline.storage.files import File, check_unchanged
from pipeline.storage.listing import Root
from pipeline.storage.places import Place

Result = TypeVar("Result")
FindSpace = Callable[[], Buffers] | None


class Traits(NamedTuple):
    """What is true of all of a source's rows, and known without reading them."""

    schema: pa.Schema
    labels: str
    index_base: int

    @property
    def keyed(self) -> bool:
        return "key" in self.schema.names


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

    roots: list[Root]
    rejects_place: Place | None = None  # until the rejects are saved there
    _survey: Survey | None = None
    changed = False  # a pass has found other rows than an earlier one

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    def files(self, key: str | None) -> list[File]:
        """The files that hold the key's rows."""
        return []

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
        if self.changed:
            raise changed_input()
        if self._survey:
            check_unchanged(self.files(key))
        return self._survey and self._survey.only(key)

    def complete(self, survey: Survey) -> Survey:
        """Check a survey of the whole input, and add what the rows do not show."""
        return survey if self.traits.keyed else surveys.merge([survey, Survey.without_rows(0)])

    def remember(self, survey: Survey) -> None:
        self._survey = survey

    def places_to_see(self, key: str | None) -> list[Place]:
        """Enough of the input to tell whether a worker can see it."""
        files = self.files(key)
        return [file.place for file in files[:1] + files[1:][-1:]]


@dataclass(frozen=True)
class _Visit:
    action: Callable[[Part, Iterator[pa.Table]], Any]
    key: str | None
    depth: Depth
    is_known: bool
    spaces: list[Callable[[], Buffers]] | None

    def __call__(self, part: Part) -> tuple[Any, Survey]:
        surveyor = Surveyor(self.depth)
        result = self.action(part, self._tables(part, surveyor))
        return result, surveyor.result()

    def result(self, part: Part) -> Any:
        return self(part)[0]

    def _tables(self, part: Part, surveyor: Surveyor) -> Iterator[pa.Table]:
        blocks = part.blocks(self.key if self.is_known else None, self.spaces[part.number] if self.spaces else None)
        for block in surveyor.watch(blocks):
            execution.stop_if_abandoned()
            yield select(block.table, None if self.is_known else self.key)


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
    execution.require_visible(*source.places_to_see(key))
    visit, check = _Visit(action, key, depth, bool(known), spaces), _Visit(exhaust, key, depth, True, None).result
    results, survey = execution.run_and_fold(visit, parts, surveys.merge, stage, check)
    if known:
        source.changed = not surveys.agree(survey, known)
        source.known(key)
        survey = replace(known, keys=survey.keys, labels=survey.labels) if survey.keys else known
    else:
        survey = source.complete(replace(survey, schema=unify([source.traits.schema, survey.schema])))
        if depth != Depth.TOTALS:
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
    if counters.skipped or counters.dropped:
        warn_left_out(describe_left_out(counters.skipped, counters.dropped))
