"""Data files (CSV, TSV, JSON Lines, Parquet, Excel), read as a stream of examples."""

from plugat.data.columns import Columns
from plugat.data.examples import Summary, describe, examples_from_rows, read_examples
from plugat.data.spool import ExampleSpool

__all__ = ["Columns", "ExampleSpool", "Summary", "describe", "examples_from_rows", "read_examples"]
