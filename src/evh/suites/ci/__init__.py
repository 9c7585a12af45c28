"""The gate for CI: `evh check` and its baseline file.

Start with `check`.
"""
