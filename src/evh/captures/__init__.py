"""Captures: records as they were read, with exactly how."""

from evh.captures.checking import check_capture
from evh.captures.making import capture
from evh.captures.manifest import Capture, list_captures

__all__ = ["Capture", "capture", "check_capture", "list_captures"]
