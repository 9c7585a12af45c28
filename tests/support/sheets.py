"""Synthetic comparisons for the sheet's page, each in a project of its own."""

import random

from support.commands import write_jsonl
from support.pages import ACTIONS, alerts, run

# Each arm's share of right answers, and its cost for one. On billing alerts, new_prompt is far below its share.
FOUR_ARMS = {
    "production": (0.78, 0.004),
    "new_prompt": (0.95, 0.0046),
    "small_model": (0.62, 0.0012),
    "large_model": (0.9, 0.011),
}
TWELVE_ARMS = {
    f"{model}-{prompt}": (0.5 + size / 10 + wording / 20, 0.0004 * 8**size * (1 + wording / 10))
    for size, model in enumerate(["small-model-2026-03", "medium", "large-reasoning"])
    for wording, prompt in enumerate(["v1", "v2", "terse", "few-shot"])
}


def compare_arms(root, arms, count, *, preamble=""):
    """The dataset `alerts`, with costs. Every input and answer starts with `preamble`."""
    rng, rows = random.Random(3), []
    for alert in alerts(9, count, seed=5):
        truth, service, hardness = alert["outcome"]["verdict"], alert["fields"]["service"], rng.random()
        row = {"id": alert["id"], "alert": preamble + alert["body"], "action": truth, "service": service}
        row["severity"] = alert["fields"]["severity"]
        for arm, (skill, cost) in arms.items():
            skill = 0.5 if (arm, service) == ("new_prompt", "billing") else skill
            is_right = (hardness if rng.random() < 0.75 else rng.random()) < skill
            row[arm] = preamble + (truth if is_right else rng.choice([each for each in ACTIONS if each != truth]))
            row[f"{arm} cost"] = cost * rng.uniform(0.7, 1.3)
        rows.append(row)
    rows[0]["id"], rows[1]["id"] = "a/b", "café"
    columns = ["--id", "id", "--input", "alert", "--expected", "action", "--field", "service", "severity"]
    answers = ["--output", *arms, "--cost", *(f"{arm} cost" for arm in arms)]
    extract = ["--extract", r"(\w+)$"] if preamble else []
    run(root, "eval", write_jsonl(root / "alerts.jsonl", rows), *columns, *answers, *extract)
    return root


def record_scores(root, scores, *flags):
    """The dataset `scores`, from each arm's list of tries at each item."""
    rows = [
        {"task": task, "arm": arm, "trial": trial, "score": score}
        for arm, items in scores.items()
        for task, tries in enumerate(items)
        for trial, score in enumerate(tries)
    ]
    columns = ["--id", "task", "--arm-by", "arm", "--repeat-by", "trial", "--score-from", "score"]
    run(root, "eval", write_jsonl(root / "scores.jsonl", rows), *columns, "--baseline", next(iter(scores)))
    if flags:
        run(root, "scorecard", *flags)
    return root
