"""Captures: production's records as they were read, with exactly how.

Start with `create`, which makes one, and `manifest`, which says what it stores. `shards` writes the records,
`stratify` thins them, `chain` continues an earlier capture, `scrub` rewrites one and `verify` checks one.
"""

from evh.captures.create import capture
from evh.captures.manifest import Capture, list_captures
from evh.captures.verify import check_capture

__all__ = ["Capture", "capture", "check_capture", "list_captures"]
