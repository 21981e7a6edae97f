"""The options for reading text, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np

from pipeline.errors import OptionError
from pipeline.formats.libsvm.kernels.parse_types import INT32_MAX, LABEL_KINDS, REPEATS

Widths: TypeAlias = int | Mapping[Any, int] | None


@dataclass(frozen=True)
class Options:
    """See `read_libsvm` for the meanings."""

    key_sep: str | Literal[False] | None = None
    index_base: int = 0
    num_features: Widths = None
    extra_features: str = "error"
    labels: str = "number"
    num_labels: int | None = None
    weights: bool = False
    feature_fraction: float = 1.0
    seed: int = 12345
    on_error: str = "raise"
    comment_lines: bool | None = None
    repeated: str = "error"
    bare_indices: bool = False
    hash_features: int | None = None
    scikit_learn_rules: bool = False  # rows must be sorted, a label list may hold any numbers, and NA is no number

    def __post_init__(self) -> None:
        require_choice("index_base", self.index_base, (0, 1))
        require_choice("extra_features", self.extra_features, ("error", "drop"))
        require_choice("labels", self.labels, LABEL_KINDS)
        require_choice("weights", self.weights, (False, True))
        require_choice("on_error", self.on_error, ("raise", "skip"))
        require_choice("comment_lines", self.comment_lines, (None, False, True))
        require_choice("repeated", self.repeated, REPEATS)
        require_choice("bare_indices", self.bare_indices, (False, True))
        is_separator = isinstance(self.key_sep, str) and self.key_sep and not {"\n", "\r"} & set(self.key_sep)
        if self.key_sep is not None and self.key_sep is not False and not is_separator:
            raise OptionError(f"key_sep must be False, or a string with no line end in it, not {self.key_sep!r}")
        if isinstance(self.num_features, Mapping):
            for key, width in self.num_features.items():
                if key is not None and not isinstance(key, str):
                    raise OptionError(f"the keys of num_features must be strings, not {key!r}")
                _require_integer(f"num_features[{key!r}]", width, 0, 2**63 - 1)
        elif self.num_features is not None:
            _require_integer("num_features", self.num_features, 0, 2**63 - 1)
        if self.num_labels is not None:
            _require_integer("num_labels", self.num_labels, 0, INT32_MAX)
        _require_integer("seed", self.seed, -(2**63), 2**64 - 1)
        if not isinstance(self.feature_fraction, Real) or not 0 <= self.feature_fraction <= 1:
            raise OptionError(f"feature_fraction must be between 0 and 1, not {self.feature_fraction!r}")
        if self.hash_features is not None:
            _require_integer("hash_features", self.hash_features, 1, INT32_MAX)
            given = self.num_features.values() if isinstance(self.num_features, Mapping) else [self.num_features]
            if {*given} - {None, self.hash_features}:
                raise OptionError(f"hash_features makes every width {self.hash_features}, so leave num_features out")
            if self.repeated == "last":
                raise OptionError(
                    'hash_features adds up the values of a column, so it does not go with repeated="last"'
                )
        if self.weights and self.labels == "none":
            raise OptionError('weights are written as label:weight, so they do not go with labels="none"')


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def float_type(dtype: Any) -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = dtype
    require_choice("dtype", name, ("float64", "float32"))
    return np.dtype(name)


def _require_integer(name: str, value: Any, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise OptionError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
