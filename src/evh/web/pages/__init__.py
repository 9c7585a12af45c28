"""Each page: the state in its address, and what its template is given.

Start at `page`, which says what a page is. Each other module lists its own `PAGES`, and the `HELPERS` that their
templates call.
"""

from evh.web.pages import item, listings, overview, sheet, traces

PAGES = overview.PAGES | listings.PAGES | sheet.PAGES | item.PAGES | traces.PAGES
HELPERS = overview.HELPERS + listings.HELPERS + sheet.HELPERS + item.HELPERS + traces.HELPERS
CSV = "sheet.csv"  # It has the sheet's state.
