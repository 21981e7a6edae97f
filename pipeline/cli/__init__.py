"""The `vecpipe` command. It only forwards to the library, which it imports late so that `--help` is quick."""

from typing import Any

import click

import pipeline
from pipeline.cli import flags
from pipeline.cli.running import Group


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(pipeline.__version__, prog_name="vecpipe")
def main() -> None:
    """Read keyed LibSVM text and Spark object files, with no JVM.

    \b
      vecpipe inspect logs/
      vecpipe convert logs/ by-model/
      vecpipe grid grids_matrix_mask grid.parquet --years 1980:2015
      vecpipe map grid.parquet 2015.png --column 2015

    Exit status: 0 done, 1 bad data or I/O, 2 bad usage, 130 interrupted.
    """


@main.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
@flags.key
@flags.reading
@flags.select
@flags.grid_values
@flags.common
def inspect(**given: Any) -> None:
    """Show what is in LibSVM text, Parquet, a grid, or a folder of several.

    Each SRC is a file, a folder, a quoted glob or a URL.
    """
    from pipeline.cli import commands

    commands.inspect(**given)


@main.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.argument("out")
@flags.writing
@flags.key
@flags.overwrite
@flags.reading
@flags.common
def convert(out: str, **given: Any) -> None:
    """Write LibSVM text or Parquet as a folder for each key.

    Each SRC is a file, a folder, a quoted glob or a URL. The folder OUT appears whole or not at all.
    """
    from pipeline.cli import datasets

    datasets.convert(outs=[out], fraction=None, **given)


@main.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.argument("train")
@click.argument("test")
@click.option("--fraction", metavar="SHARE", type=float, required=True, help="The share of the rows that go to TEST.")
@flags.writing
@flags.key
@flags.overwrite
@flags.reading
@flags.common
def split(train: str, test: str, **given: Any) -> None:
    """Split rows at random between two outputs, from one reading.

    Both get the same widths, and rows with one qid stay together. Each is written as `convert` writes it.
    """
    from pipeline.cli import datasets

    datasets.convert(outs=[train, test], **given)


@main.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.argument("out")
@click.option("--years", metavar="FIRST:LAST", type=flags.years, help="Name the columns by year; both ends count.")
@click.option(
    "--columns", metavar="A,B,C", type=flags.names, help="Name the columns. [default: as found, or 0, 1, ...]"
)
@flags.select
@flags.grid_values
@flags.locating
@click.option("--coordinates", is_flag=True, help="Add each cell's centre as the columns `x` and `y`.")
@click.option("--row-number", is_flag=True, help="Add each row's position as the column `row`.")
@click.option("--nulls", is_flag=True, help="Write NaN as null, which SQL and R pass over.")
@flags.overwrite
@flags.common
def grid(**given: Any) -> None:
    """Write a grid as Parquet, a column per year.

    SRC is what saveAsObjectFile wrote, a GeoTIFF for each year, Parquet, or a .npy file. The folder OUT appears whole
    or not at all.
    """
    from pipeline.cli import grids

    grids.grid(**given)


@main.command("map")
@click.argument("source", metavar="SRC")
@click.argument("out", metavar="OUT.tif|OUT.png")
@click.option("--column", metavar="NAME", help="The column to show. [default: all, as the bands of a GeoTIFF]")
@flags.locating
@flags.grid_values
@flags.overwrite
@flags.common
def draw_map(**given: Any) -> None:
    """Put a grid back on the map, as a GeoTIFF or a picture.

    SRC is Parquet that holds its georeference, a GeoTIFF, or any grid together with --like.
    """
    from pipeline.cli import grids

    grids.draw_map(**given)
