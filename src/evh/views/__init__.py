"""The sheet and the listings, as plain data."""

from evh.views.shapes import Selection, Sheet, Subject
from evh.views.sheet import Inspector, open_sheet

__all__ = ["Inspector", "Selection", "Sheet", "Subject", "open_sheet"]
