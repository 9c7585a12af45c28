"""What may leave a project. The pages, MCP and exports read through `open_catalog`, and through nothing else.

Start with `catalog`. `what_is_hidden` decides which datasets, items and fields are hidden, and `allowlist` takes their
text out. `sheets`, `listings`, `records` and `traces` put the two together, each for its own kind of result.
"""

from evh.views.public.allowlist import Json
from evh.views.public.catalog import Catalog
from evh.views.public.exported_catalog import open_catalog

__all__ = ["Catalog", "Json", "open_catalog"]
