"""The one Parquet file writer, and opening Parquet files with errors that name them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.errors import FormatError
from pipeline.storage.files import File

MAGIC = b"PAR1"
SUFFIX = ".parquet"

_SCATTER = np.arange(2048) * 2_654_435_761  # a prime stride, which cannot fall in step with the rows


def is_repetitive(values: NDArray[Any], most_distinct: int = 50_000) -> bool:
    """Whether a dictionary would pay. Trying one on values that are mostly distinct doubles the time to write.

    A sample of n from d equally likely values repeats about n * n / 2d times, which gives an estimate of d.
    """
    sample = np.sort(values if len(values) <= len(_SCATTER) else values[_SCATTER % len(values)])
    repeats = np.count_nonzero((sample[1:] == sample[:-1]) | (sample[1:] != sample[1:]))
    seen = len(sample) - repeats
    return bool(repeats and max(seen, seen * seen / (2 * repeats)) < min(len(values) / 2, most_distinct))


def open_writer(
    sink: pa.NativeFile,
    schema: pa.Schema,
    footer: Mapping[str, str],
    *,
    dictionary: Sequence[str],
    delta: Sequence[str] = (),
    statistics: Sequence[str] | bool = True,
) -> pq.ParquetWriter:
    """Columns are named by leaf path, such as `features.indices.list.element`: pyarrow ignores other names."""
    writer = pq.ParquetWriter(
        sink,
        schema,
        compression="snappy",
        use_dictionary=list(dictionary),
        column_encoding=dict.fromkeys(delta, "DELTA_BINARY_PACKED") or None,
        write_statistics=statistics,
        write_page_checksum=True,
        write_batch_size=8192,
        store_schema=False,
    )
    writer.add_key_value_metadata(dict(footer))
    return writer


@contextmanager
def open_reader(file: File) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        source = pa.OSFile(os.fsencode(file.place.path)) if file.is_local else stream
        buffering = 256 << 10 if file.is_local else 0  # 0 reads a whole column chunk at once
        try:
            with source:
                yield pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False, buffer_size=buffering)
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise FormatError(str(file), None, f"not Parquet, or damaged: {error}") from None
