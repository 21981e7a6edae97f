"""The options together with what the input's first lines say: everything the parser needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline import arrays
from pipeline.formats.libsvm.kernels import parse_types as t
from pipeline.formats.libsvm.kernels.parse_types import NO_WIDTH, Rules
from pipeline.formats.libsvm.options import Options


class HeaderLine(NamedTuple):
    """A first line of `rows features labels` or `rows columns`, and its offset."""

    rows: int
    features: int
    labels: int | None
    offset: int


class FileFacts(NamedTuple):
    """What is particular to one input file."""

    header: HeaderLine | None = None
    key: str | None = None  # of all its rows, from `_keys.json`


@dataclass(frozen=True)
class Dialect:
    options: Options
    separator: bytes = b""  # empty where lines have no keys
    keyed: bool = False

    @property
    def width(self) -> int | None:
        """The one width given for all rows, if there is one."""
        widths = self.options.hash_features or self.options.num_features
        return (None if self.keyed else dict(widths).get(None)) if isinstance(widths, Mapping) else widths

    @cached_property
    def widths_by_key(self) -> tuple[arrays.Array, arrays.Array, arrays.Array]:
        """The keys that `num_features` has, sorted and joined; their offsets; and their widths."""
        widths = self.options.num_features
        known = sorted(item for item in widths.items() if item[0] is not None) if isinstance(widths, Mapping) else []
        offsets, keys = arrays.ragged(arrays.strings([key for key, _ in known]))
        return keys, offsets, np.array([width for _, width in known], np.int64)

    @cached_property
    def rules(self) -> Rules:
        options = self.options
        return Rules(
            separator=byte_array(self.separator),
            separator_is_guessed_tab=self.separator == b"\t" and options.key_sep is None,
            fixed_key=byte_array(b""),
            comment_lines=t.COMMENT_LINES.index(options.comment_lines),
            empty_rows_from=t.INT64_MAX,
            labels=t.LABEL_KINDS.index(options.labels),
            num_labels=NO_WIDTH if options.num_labels is None else int(options.num_labels),
            weights=bool(options.weights),
            index_base=int(options.index_base),
            repeated=t.SUM if options.hash_features else t.REPEATS.index(options.repeated),
            bare_indices=bool(options.bare_indices),
            scikit_learn=options.scikit_learn_rules,
            width=NO_WIDTH if self.width is None else int(self.width),
            width_by_key=self.keyed and isinstance(options.num_features, Mapping),
            drop_extra=options.extra_features == "drop",
            skip_faults=options.on_error == "skip",
            convert=True,
        )

    def __reduce__(self) -> tuple[type, tuple[Options, bytes, bool]]:
        # Without what is cached: the arrays could come back writable, which would compile the parser again.
        return Dialect, (self.options, self.separator, self.keyed)


def byte_array(content: bytes) -> arrays.Array:
    return arrays.frozen(np.frombuffer(content, np.uint8))
