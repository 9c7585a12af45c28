"""Write a JSONL file again as CSV, gzip or Parquet, by the suffix: duckdb_convert.py SOURCE OUT."""

import sys

import duckdb

source, out = sys.argv[1:]
form = {"csv": "FORMAT csv", "gz": "FORMAT json, COMPRESSION gzip", "parquet": "FORMAT parquet"}[out.rpartition(".")[2]]
rows = "read_ndjson($source, timestampformat = 'none')"
columns = "* REPLACE (to_json(fields) AS fields, to_json(outcome) AS outcome, to_json(labels) AS labels)"
select = f"SELECT {columns if out.endswith('csv') else '*'} FROM {rows}"
database = duckdb.connect(config={"autoinstall_known_extensions": False})
database.execute(f"COPY ({select}) TO $out ({form})", {"source": source, "out": out})
