"""Write seeded synthetic input: make_data.py items|records COUNT OUT.

An item is about 600 bytes, and its recorded output is right four times in five. A record is about 1 KB.
"""

import json
import random
import string
import sys

CLASSES = ("bug", "noise", "duplicate", "infra")

rng = random.Random(7)
vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
corpus = " ".join(rng.choices(vocabulary, k=1_000_000))


def passage(characters):
    start = rng.randrange(len(corpus) - characters)
    return corpus[start : start + characters]


def item(number):
    truth = number % len(CLASSES)
    answer = truth if number % 5 else truth - 1
    return {"id": f"item-{number:07d}", "input": passage(500), "output": CLASSES[answer], "expected": CLASSES[truth]}


def record(number):
    decision = CLASSES[number % 4]
    return {
        "id": f"rec-{number:09d}",
        "body": passage(350) + "\n" + passage(340),
        "fields": {"service": f"svc-{number % 50}", "severity": number % 5, "decision": decision},
        "created_at": f"2026-10-{number % 28 + 1:02d}T{number % 24:02d}:{number % 60:02d}:{number % 59:02d}Z",
        "source": f"https://ledger.example/records/{number}",
        "labels": ["triage", CLASSES[number % 3]],
        "outcome": {"state": "closed", "reason": decision, "actor": f"op-{number % 9}"},
    }


if __name__ == "__main__":
    row = {"items": item, "records": record}[sys.argv[1]]
    with open(sys.argv[3], "w") as out:
        for number in range(int(sys.argv[2])):
            print(json.dumps(row(number), separators=(",", ":")), file=out)
