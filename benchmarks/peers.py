"""The keyed job in DuckDB and Polars, with no checks: python -m benchmarks.peers FUNCTION SRC [OUT]."""

import sys

_LINES = "read_csv(?, delim=chr(1), header=false, quote='', escape='', columns={'key': 'VARCHAR', 'row': 'VARCHAR'})"


def _duckdb(query, *parameters):
    import duckdb

    return duckdb.execute(query, [*map(str, parameters)]).fetchall()


def duckdb_widths(source):
    """Only the last pair of each line is looked at, which is right for sorted rows with no comments."""
    last_index = "split_part(split_part(row, ' ', -1), ':', 1)::INT"
    return dict(_duckdb(f"SELECT key, max({last_index}) + 1 FROM {_LINES} GROUP BY key", source))


def duckdb_parquet(source, out):
    words = f"SELECT key, string_split(replace(row, ':', ' '), ' ') AS words FROM {_LINES}"
    columns = 'key, words[1]::DOUBLE AS label, words[2:-1:2]::INT[] AS indices, words[3:-1:2]::DOUBLE[] AS "values"'
    target = str(out).replace("'", "''")
    _duckdb(
        "SET partitioned_write_max_open_files = 1000; "
        f"COPY (SELECT {columns} FROM ({words})) TO '{target}' (FORMAT parquet, PARTITION_BY key)",
        source,
    )


def _polars_lines(source):
    import polars as pl

    schema = {"key": pl.String, "row": pl.String}
    return pl, pl.scan_csv(source, separator="\x01", has_header=False, quote_char=None, schema=schema)


def polars_widths(source):
    pl, lines = _polars_lines(source)
    last_pair = pl.col("row").str.tail(32).str.split(" ").list.last()
    last_index = last_pair.str.split(":").list.first().cast(pl.Int32)
    return dict(lines.group_by("key").agg(last_index.max() + 1).collect(engine="streaming").iter_rows())


def polars_parquet(source, out):
    pl, lines = _polars_lines(source)
    words = pl.col("words").list
    lines.select("key", words=pl.col("row").str.replace_all(":", " ", literal=True).str.split(" ")).select(
        "key",
        label=words.first().cast(pl.Float64),
        indices=words.gather_every(2, 1).cast(pl.List(pl.Int32)),
        values=words.gather_every(2, 2).cast(pl.List(pl.Float64)),
    ).sink_parquet(pl.PartitionBy(out, key="key"), mkdir=True, compression="snappy")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
