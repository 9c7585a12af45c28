"""From a page's data to its HTML. Every link is relative, so the pages work under any path."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, FileSystemLoader

from evh.project import Refused
from evh.views.public import Catalog
from evh.views.public.listings import withholding
from evh.web import formatting
from evh.web.pages import CSV, HELPERS, PAGES
from evh.web.pages.page import ROWS
from evh.web.plots import Axis
from evh.web.url_state import Nothing, Rejected, as_pairs

STATIC = Path(__file__).parent / "static"
POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'"
)

Linker = Callable[[str, Nothing], str]  # gives the address of a page in a state


class _Templates(Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`sheet.items` is a count, and never the method of a dict."""
        return obj.get(attribute) if type(obj) is dict else super().getattr(obj, attribute)


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    templates = _Templates(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False)
    helpers = {helper.__name__: helper for helper in HELPERS}
    templates.filters.update(formatting.FILTERS | helpers)
    templates.globals.update(formatting.GLOBALS | helpers, Axis=Axis, as_pairs=as_pairs, POLICY=POLICY, ROWS=ROWS)
    return templates


class Renderer:
    """Renders a catalog's pages. `live` ones have the forms and links that need a server."""

    def __init__(self, catalog: Catalog, linker: Linker, *, live: bool) -> None:
        self._catalog, self._linker, self._live = catalog, linker, live

    def page(self, name: str, state: Nothing, unreadable: Sequence[Rejected] = ()) -> bytes:
        """The HTML of one of PAGES in a state. It says which values of its address were `unreadable`."""
        with self._catalog.reading() as project:
            data = PAGES[name].build(self._catalog, state)
            if project.missing:  # Every page says so, once.
                notice = withholding(project)
                data |= {"withholding": notice, "faults": [each for each in data.get("faults", ()) if each != notice]}
        state = data.get("state", state)  # A page may have left out what it could not apply.
        data |= {"rejected": [*unreadable, *data.get("rejected", ())]}

        def here(page: str = name, /, **changes: object) -> str:
            return self._linker(page, msgspec.structs.replace(state, **changes))

        return self._render(name, data, state=state, here=here, section=PAGES[name].section)

    def error(self, refusal: Refused) -> bytes:
        """The HTML of a page that says why something was refused."""
        return self._render("error", {"error": refusal})

    def needs_server(self) -> bytes:
        """The HTML of the static catalog's page for what it does not hold."""
        return self._render("needs_server", {})

    def _url(self, page: str, /, **state: Any) -> str:
        return self._linker(page, PAGES["sheet" if page == CSV else page].state(**state))

    def _render(self, name: str, data: dict[str, Any], **more: object) -> bytes:
        template = _templates().get_template(f"{name}.html")
        html = template.render(data, url=self._url, live=self._live, project=self._catalog.name, **more)
        return html.encode(errors="backslashreplace")
