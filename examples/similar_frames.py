"""Lists the frames that look most like one frame, in an output that has plugin_embedding's column.

python similar_frames.py out gate.mp4 120
"""

import argparse
import glob
import sys

import duckdb

# The frames just before and after any match would match too, so each minute gives only its best.
SIMILAR = """
    SELECT list_dot_product(embedding, $vector) AS similarity, recording, frame, time
    FROM read_parquet($files)
    WHERE embedding IS NOT NULL AND (recording, frame) != ($recording, $frame)
    QUALIFY row_number() OVER (
        PARTITION BY recording, floor(time / 60) ORDER BY similarity DESC, frame
    ) = 1
    ORDER BY similarity DESC, recording
    LIMIT $count
"""
NEAREST_ROW = """
    SELECT recording, frame, embedding FROM read_parquet($files)
    WHERE ends_with('/' || recording, '/' || $name) AND embedding IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY recording ORDER BY abs(frame - $frame), frame) = 1
    LIMIT 2
"""


def similar(output, name, frame, count):
    files = f"{glob.escape(output)}/frames/*.parquet"
    found = duckdb.execute(NEAREST_ROW, {"files": files, "name": name, "frame": frame}).fetchall()
    if len(found) != 1:
        raise LookupError(f"{'more than one' if found else 'no'} recording's path ends in {name}")
    wanted = dict(zip(("recording", "frame", "vector"), found[0], strict=True))
    return duckdb.execute(SIMILAR, {"files": files, "count": count, **wanted}).fetchall()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("recording", help="its path, or the end of it")
    parser.add_argument("frame", type=int, help="the nearest one that has a row is taken")
    parser.add_argument("--count", type=int, default=10)
    given = parser.parse_args()
    try:
        rows = similar(given.output, given.recording, given.frame, given.count)
    except (LookupError, duckdb.Error) as error:
        sys.exit(str(error).splitlines()[0])
    for similarity, recording, frame, time in rows:
        print(f"{similarity:.3f}  {recording}  frame {frame} at {time:.1f} s")


if __name__ == "__main__":
    main()
