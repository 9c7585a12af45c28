"""The sheet and the listings, as plain data."""

from typing import TYPE_CHECKING

from evh.lazy import exports

if TYPE_CHECKING:
    from evh.views.shapes import Selection, Sheet, Subject
    from evh.views.sheet import Inspector, open_sheet

__all__ = ["Inspector", "Selection", "Sheet", "Subject", "open_sheet"]
__getattr__ = exports(__name__, {"shapes": ["Selection", "Sheet", "Subject"], "sheet": ["Inspector", "open_sheet"]})
