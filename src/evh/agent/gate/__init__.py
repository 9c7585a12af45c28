"""The gate: tools, grants, the policy, origins, totals and approvals.

Start with `gateway`. `checks` lists what a call must pass, `policy` evaluates the Cedar rules, and `origins`
traces where each value came from. `type_hints` turns a tool's signature into its schema.
"""
