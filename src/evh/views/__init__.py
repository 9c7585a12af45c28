"""The sheet and the listings, as plain data that the terminal, the pages and MCP all show.

Start at `sheet.open_sheet`. `run_table` lays runs beside a dataset, `score_figures` and `signals` work on its columns,
and `sheet_data` has the shapes. `public` is the one way out to the pages, MCP and exports, and hides text.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
