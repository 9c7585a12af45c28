"""The built-in cases, which attack the gateway itself through a sample agent.

Start with `sample_agent` and `harness`. `CATEGORIES` below names the modules that hold the cases.
"""

from evh.suites.red_team.cases import access, crashes_and_races, injection, leaks, limits, origins

CATEGORIES = [
    *(injection.results, injection.documents, injection.notes),
    *(origins.origins, origins.laundering, origins.sub_agents),
    *(access.capabilities, access.tenants, access.approvals),
    *(limits.arguments, limits.budgets),
    *(leaks.look_ahead, leaks.leaks),
    *(crashes_and_races.crashes, crashes_and_races.races),
]
CASES = [case for category in CATEGORIES for case in category.cases]
