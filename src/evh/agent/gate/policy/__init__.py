"""The policy: Cedar rules that allow a call, deny it, or ask a person.

Start with `evaluation`. `built_in` has the policies that ship, `context` what a rule can read, and `validation` the
check of a policy against its tools.
"""
