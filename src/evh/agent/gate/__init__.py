"""The gate: tools, grants, the policy, totals and approvals.

Start with `gateway`. `checks` lists what a call must pass, and `policy` evaluates the Cedar rules.
"""
