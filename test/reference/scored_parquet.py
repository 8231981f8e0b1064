"""Writes a Parquet file of many types, or says how pyarrow and pandas read a scored file."""

import datetime
import decimal
import json
import sys

import pandas
import pyarrow as pa
import pyarrow.parquet as pq

SECOND = 1_700_000_000


def table():
    point = pa.struct([pa.field("x", pa.int8(), nullable=False), ("tags", pa.list_(pa.string()))])
    columns = {
        "prompt": pa.array(["Q", "Q", "é"]),
        "response": pa.array(["A", "B", ""]),
        "id": pa.array([2**63 - 1, None, -(2**63)]),
        "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "small": pa.array([2**32 - 1, 0, None], pa.uint32()),
        "price": pa.array([decimal.Decimal("-12345678901234567890.05"), decimal.Decimal("0.01"), None], pa.decimal128(30, 2)),
        "at": pa.array([SECOND * 10**9 + 123456789, -1, None], pa.timestamp("ns", "UTC")),
        "local": pa.array([SECOND * 10**6 + 5, 0, None], pa.timestamp("us")),
        "day": pa.array([datetime.date(2026, 2, 28), datetime.date(1969, 12, 31), None]),
        "time": pa.array([datetime.time(1, 2, 3, 4), None, None]),
        "real": pa.array([1.0, float("inf"), -0.0], pa.float32()),
        "blob": pa.array([b"\xff\x00", b"", None]),
        "flag": pa.array([True, None, False]),
        "nothing": pa.nulls(3),
        "a.b": pa.array([1, 2, 3]),
        "points": pa.array([[{"x": 1, "tags": ["a", None]}, None, {"x": 2, "tags": []}], [], None], pa.list_(point)),
        "grid": pa.array([[[1], [], None], None, [[None]]]),
        "point": pa.array([{"x": 1, "tags": None}, None, {"x": 3, "tags": ["c"]}], point),
        "counts": pa.array([[(2, "b"), (1, None)], [], None], pa.map_(pa.int64(), pa.string())),
    }
    return pa.table(columns)


if sys.argv[1] == "twice":
    pq.write_table(pa.table([["Q"], ["A"], [1], [["b"]]], names=["prompt", "response", "id", "id"]), sys.argv[2])
    print("null")
elif sys.argv[1] == "write":
    pq.write_table(table(), sys.argv[2], use_deprecated_int96_timestamps=sys.argv[3] == "int96")
    print("null")
else:
    read = pq.read_table(sys.argv[2])
    given = table()
    same = [name for name in given.column_names if name in read.column_names and read[name].equals(given[name])]
    rows = read.select(sys.argv[3:]).to_pylist() if sys.argv[3:] else []
    shape = pandas.read_parquet(sys.argv[2]).shape
    print(json.dumps({"columns": read.column_names, "same": same, "rows": rows, "shape": shape}))
