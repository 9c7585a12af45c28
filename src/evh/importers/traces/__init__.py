"""What the trace importers share: a tree of spans becomes one record.

Start with `to_record`. `spans` has the types that each source fills in, and `importer` the base of the importers.
"""
