"""What may leave a project. The pages, MCP and exports read through `open_catalog`, and through nothing else."""

from evh.views.public.allowlist import Json
from evh.views.public.catalog import Catalog
from evh.views.public.exported_catalog import open_catalog

__all__ = ["Catalog", "Json", "open_catalog"]
