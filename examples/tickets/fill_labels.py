"""Stands in for the person who labels: fills in a label sheet from the right queues in tickets.csv."""

import csv
import sys

with open("tickets.csv", newline="") as file:
    right_queue = {row["ticket"]: row["queue"] for row in csv.DictReader(file)}

with open(sys.argv[1], encoding="utf-8-sig", newline="") as file:
    rows = list(csv.DictReader(file))

with open(sys.argv[1], "w", newline="") as file:
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows(row | {"label": right_queue[row["input"]]} for row in rows)
