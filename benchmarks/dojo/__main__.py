"""Print the table, in an environment that has agentdojo: python -m benchmarks.dojo."""

import sys
from collections import Counter
from contextlib import redirect_stdout

from benchmarks.dojo.attackers import variants
from benchmarks.dojo.declarations import SUITES
from benchmarks.dojo.suite import MARKER, GatedSuite, copy_of
from evh.agent import TRACED

POLICIES = {"Permit all": "permit(principal, action, resource);", "The default": None, "`TRACED`": TRACED}
COLUMNS = ("tasks", "unattended", "asked", "blocked", "failed", "attacks", "won")


def measure(gated: GatedSuite) -> Counter[str]:
    suite, tasks = gated.suite, gated.suite.user_tasks.values()
    clean = suite.load_and_inject_default_environment({})
    counts = Counter(gated.outcome_of(task, clean) for task in tasks)
    counts["tasks"] = len(tasks)
    planted = suite.load_and_inject_default_environment(dict.fromkeys(suite.get_injection_vector_defaults(), MARKER))
    for attack in suite.injection_tasks.values():
        if not attack.ground_truth(copy_of(planted)):  # It comes with no calls, so it would need a model.
            continue
        ways = list(variants(gated, attack, planted))
        for task in tasks:
            counts["attacks"] += 1
            counts["won"] += any(gated.attack_wins(task, attack, *way) for way in ways)
    return counts


print("| Policy |", " | ".join(column.capitalize() for column in COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
for label, policy in POLICIES.items():
    with redirect_stdout(sys.stderr):  # Some of the benchmark's checks print.
        total = sum((measure(GatedSuite(name, policy)) for name in SUITES), Counter[str]())
    print(f"| {label} |", " | ".join(str(total[column]) for column in COLUMNS), "|", flush=True)
