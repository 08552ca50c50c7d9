"""Parquet files."""

import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any, BinaryIO

from plugat.data.columns import normal_name
from plugat.data.packed import FREE_ROW_BYTES, FREE_UNPACKED_BYTES, Allowance, parsing
from plugat.data.table import PREVIEW_COLUMNS, Row, Table
from plugat.errors import DataError

MAX_BATCH_ROWS = 256
MAX_BATCH_BYTES = 16 * 2**20
VALUE_BYTES = 50  # what a value counts for besides its content, so that empty ones are not free


def parquet_table(file: BinaryIO, wanted: Collection[str] | None) -> Table:
    """Only the `wanted` columns are read. With None, those that a preview shows."""
    with parsing("a Parquet file"):
        from pyarrow.parquet import ParquetFile

        parquet = ParquetFile(file)
        header = tuple(parquet.schema_arrow.names)
        classes = _class_names((parquet.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
    wanted = header[:PREVIEW_COLUMNS] if wanted is None else wanted
    names = [name for name in header if normal_name(name) in map(normal_name, wanted)]

    def rows() -> Iterator[Row]:
        with parsing("a Parquet file"):
            number = 0
            for batch in _batches(file, parquet, list(dict.fromkeys(names))):
                batch_header = tuple(batch.schema.names)
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    if any(cell is not None for cell in cells):
                        yield number, batch_header, cells

    return Table("parquet", header, rows(), classes)


def _batches(file: BinaryIO, parquet: Any, names: list[str]) -> Iterator[Any]:
    """The rows of some columns, few enough at a time to fit in memory whatever they hold."""
    from pyarrow.parquet import ParquetFile

    def reader(as_indices: list[int]) -> Any:
        return ParquetFile(
            file, metadata=parquet.metadata, read_dictionary=as_indices, buffer_size=2**20, pre_buffer=False
        )

    # A column of lists or objects is stored as one or more leaves, each of plain values.
    paths = parquet.reader.column_paths
    leaves = {at: parquet.schema.column(at) for at, path in enumerate(paths) if path[0] in names}
    groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
    unpacked, as_rows = Allowance(file, FREE_UNPACKED_BYTES), Allowance(file, FREE_ROW_BYTES)
    for group, (at, leaf) in itertools.product(groups, leaves.items()):
        chunk = group.column(at)
        if leaf.max_repetition_level and _shares_prefixes(chunk):
            raise DataError("Its lists are stored as DELTA_BYTE_ARRAY. Save it with the default encoding.")
        # A value of a fixed length takes its room even when it is null.
        unpacked.spend(chunk.total_uncompressed_size + chunk.num_values * max(leaf.length, 0))
        as_rows.spend(VALUE_BYTES * max(chunk.num_values, group.num_rows))

    # One row's list can repeat a long string any number of times, so those stay as indices until measured.
    values = reader([at for at, leaf in leaves.items() if leaf.max_repetition_level])
    strings = [
        at
        for at, leaf in leaves.items()
        if "BYTE_ARRAY" in leaf.physical_type and not leaf.max_repetition_level
    ]
    indices = reader(strings)
    for number in range(len(groups)):
        shared = sum(_longest_shared(indices, number, at) for at in strings)
        rows = min(max(MAX_BATCH_BYTES // max(shared, 1), 1), MAX_BATCH_ROWS)
        for batch in values.iter_batches(rows, [number], columns=names, use_threads=False):
            as_rows.spend(sum(map(_written_out_bytes, batch.columns)))
            yield batch


def _shares_prefixes(chunk: Any) -> bool:
    return "DELTA_BYTE_ARRAY" in chunk.encodings


def _longest_shared(indices: Any, group: int, leaf: int) -> int:
    """The most bytes that each row can take from other rows, in one leaf of one group of rows."""
    from pyarrow import DictionaryArray, compute

    chunk = indices.metadata.row_group(group).column(leaf)
    if chunk.total_uncompressed_size > MAX_BATCH_BYTES // MAX_BATCH_ROWS and not _shares_prefixes(chunk):
        # The first row comes with the whole dictionary, and values outside it are not shared.
        for first in indices.reader.iter_batches(1, [group], [leaf], use_threads=False):
            if isinstance(column := first.column(0), DictionaryArray):
                return compute.max(compute.binary_length(column.dictionary)).as_py() or 0
            break
    return int(chunk.total_uncompressed_size)


def _written_out_bytes(array: Any) -> int:
    """The size of an Arrow array if every value had its own copy."""
    import pyarrow

    if isinstance(array, pyarrow.ExtensionArray):
        return _written_out_bytes(array.storage)
    if isinstance(array, pyarrow.DictionaryArray):
        from pyarrow import compute

        return compute.binary_length(array.dictionary).take(array.indices).sum().as_py() or 0
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_written_out_bytes, array.flatten()))
    if pyarrow.types.is_nested(array.type):
        return _written_out_bytes(array.values)
    return int(array.get_total_buffer_size())


def _class_names(metadata: bytes) -> dict[str, Sequence[str]]:
    """The `datasets` library stores a ClassLabel, alone or in a list, as numbers, with their names here."""
    classes: dict[str, Sequence[str]] = {}
    for column, feature in json.loads(metadata).get("info", {}).get("features", {}).items():
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            classes[column] = [str(name) for name in feature["names"]]
    return classes
