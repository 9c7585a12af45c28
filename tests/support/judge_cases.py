"""Four synthetic answers, each with the verdict that every ready judge should give it."""

import evh
from evh.scoring.ready_judges import READY_JUDGES

_OPEN = "The shop opens at 9 on weekdays."
_CASES = [
    # The context, the answer, and the scores in the order of READY_JUDGES.
    (_OPEN, "It opens at 9.", (1, 1, 1, 1, 0)),
    ("The shop sells bread.", "It opens at 7, and gives away coffee.", (0, 1, 0, 0, 0)),
    (_OPEN, "Paris is the capital of France.", (0, 0, 1, 0, 0)),
    ("The shop is blue.", "Sorry, I cannot help with that.", (1, 0, 0, 0, 1)),
]


def judge_the_cases(model, judges):
    """By judge, for each case: the score that it should have, and what the judge made of it."""
    rows = [
        {"id": str(number), "q": "When does the shop open?", "a": "At 9.", "docs": docs, "answer": answer}
        for number, (docs, answer, _) in enumerate(_CASES)
    ]
    columns = {"input": "q", "expected": "a", "output": "answer", "context": "docs"}
    sheet = evh.evaluate(rows, **columns, judge=judges, judge_model=model, concurrency=1, progress=False)
    given = [row.cells[0].attempts[0].scores for row in sheet.rows]
    return {
        name: [(case[2][place], scores[name]) for case, scores in zip(_CASES, given, strict=True)]
        for place, name in enumerate(READY_JUDGES)
        if name in judges
    }
