"""What the trace importers share: a tree of spans becomes one record."""
