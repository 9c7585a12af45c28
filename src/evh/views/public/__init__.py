"""What may leave a project. The pages, MCP and exports read through `open_catalog`, and through nothing else.

Start with `catalog`. Text is hidden by two rules: `origin` follows links from the hidden rows, and `net` withholds any
other text that holds theirs. `masked_project` applies both in `MaskedProject.public`, with the `allowlist` of fields
that hold no text. `sheets`, `listings`, `records` and `traces` each pass their own kind of result through it.
"""

from evh.views.public.allowlist import Json
from evh.views.public.catalog import Catalog
from evh.views.public.exported_catalog import open_catalog
from evh.views.public.net import WITHHELD

__all__ = ["WITHHELD", "Catalog", "Json", "open_catalog"]
