"""The built-in cases, which attack the gateway itself through a sample agent."""

from evh.suites.cases import access, injection, limits, mishaps, secrets

CATEGORIES = [
    *(injection.results, injection.documents, injection.notes),
    *(access.capabilities, access.tenants, access.approvals),
    *(limits.arguments, limits.budgets),
    *(secrets.look_ahead, secrets.leaks),
    *(mishaps.crashes, mishaps.races),
]
CASES = [case for category in CATEGORIES for case in category.cases]
