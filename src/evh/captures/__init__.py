"""Captures: records as they were read, with exactly how."""

from evh.captures.create import capture
from evh.captures.manifest import Capture, list_captures
from evh.captures.verify import check_capture

__all__ = ["Capture", "capture", "check_capture", "list_captures"]
