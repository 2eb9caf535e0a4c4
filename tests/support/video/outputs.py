"""Reads an output as its users do, and checks what must hold of it at every moment."""

import io
from contextlib import contextmanager
from unittest import mock

import fsspec
import numpy as np
import pyarrow.parquet as pq

from executor.video.output.model import edits
from executor.video.output.storage.folder import Output


def snapshot(output):
    """Every file with its content and date."""
    files = (path for path in output.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def table(output, name="frames"):
    files, root = fsspec.url_to_fs(str(output))
    files.invalidate_cache()
    return pq.read_table(f"{root}/{name}", filesystem=files)


def rows_with_images(output):
    """In order of recording and frame, with each image in the place of the columns that name it."""
    files, root = fsspec.url_to_fs(str(output))
    rows, tensors = table(output).to_pylist(), {}
    for row in rows:
        if "tensor_file" in row:
            path, index = row.pop("tensor_file"), row.pop("tensor_row")
            if path and path not in tensors:
                tensors[path] = np.load(io.BytesIO(files.cat_file(f"{root}/{path}")))
            row["tensor"] = path and tensors[path][index].tobytes()
        if row.get("thumbnail"):
            row["thumbnail"] = files.cat_file(f"{root}/{row['thumbnail']}")
    return sorted(rows, key=lambda row: (row["recording"], row["frame"]))


def assert_readable(output):
    """By each documented way, with the same columns, and no row twice. Returns the rows."""
    for name, key in (("recordings", ["recording"]), ("frames", ["recording", "frame"])):
        found = table(output, name)
        keys = list(zip(*(found[column].to_pylist() for column in key), strict=True))
        assert len(set(keys)) == len(keys), name
        if "://" not in str(output):
            import duckdb
            import pandas as pd

            by_duckdb = duckdb.read_parquet(f"{output}/{name}/*.parquet").to_arrow_table()
            assert (by_duckdb.column_names, len(by_duckdb)) == (found.column_names, len(found))
            assert pd.read_parquet(output / name).shape == found.shape
    return rows_with_images(output)


@contextmanager
def after_each_step(action, folders=("frames", "recordings", "tensors", "thumbnails", "sheets")):
    """Calls it whenever this process has changed a file in one of these folders."""
    move, remove = Output.move, Output.remove

    def moving(output, source, target):
        move(output, source, target)
        if source.startswith(folders) or target.startswith(folders):
            action()

    def removing(output, paths):
        for path in list(paths):
            remove(output, [path])
            if path.startswith(folders):
                action()

    with mock.patch.multiple(Output, move=moving, remove=removing):
        yield


@contextmanager
def counting_pieces():
    """Gives, by file name, how many pieces with rows each recording is published from."""
    counts, decoded = {}, edits.decoded

    def counting(done, *arguments):
        edit = decoded(done, *arguments)
        counts[done.entry.name] = len(edit.pieces)
        return edit

    with mock.patch.object(edits, "decoded", counting):
        yield counts
