"""DuckDB does a capture's work: duckdb_capture.py SOURCE OUT RATE [SINCE UNTIL], and `mapped` last to map columns.

It keeps the rows in the window that the sample rule draws with seed 0, and writes each as JSON beside its sha256.
It does not check their shape, look for repeated ids or wait for the disk.
"""

import sys

import duckdb

mapped = sys.argv[-1] == "mapped"
source, out, rate, *window = sys.argv[1 : -1 if mapped else None]

if mapped or ".jsonl" not in source:
    reader = "read_parquet" if ".parquet" in source else "read_csv" if ".csv" in source else "read_ndjson"
    shape = "{id: id, body: input, fields: {output: output}, outcome: {expected: expected}}" if mapped else "rows"
    rows, id_column, time = f"{reader}($source) AS rows", "id", "created_at"
    record = f"to_json({shape})"
else:
    rows, id_column, time, record = "read_ndjson_objects($source)", "(json->>'id')", "(json->>'created_at')", "json"

conditions = ["true"]
if window:
    conditions.append(f"{time} >= '{window[0]}' AND {time} < '{window[1]}'")
if float(rate) < 1:
    conditions.append(f"sha256('0:' || {id_column})[:16] < '{int(float(rate) * 2**64):016x}'")

select = f"SELECT record, sha256(record) FROM (SELECT {record} AS record FROM {rows} WHERE {' AND '.join(conditions)})"
database = duckdb.connect(config={"autoinstall_known_extensions": False})
database.execute("SET enable_progress_bar = false")
copy = f"COPY ({select}) TO $out (FORMAT parquet, COMPRESSION uncompressed)"
print(database.execute(copy, {"source": source, "out": out}).fetchone()[0])
