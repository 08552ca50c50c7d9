"""Data files (CSV, TSV, JSON Lines, Parquet, Excel), read as a stream of examples."""

from plugat.data.columns import Columns
from plugat.data.examples import examples_from_rows, read_examples
from plugat.data.spool import ExampleSpool
from plugat.data.summary import Summary, describe

__all__ = ["Columns", "ExampleSpool", "Summary", "describe", "examples_from_rows", "read_examples"]
