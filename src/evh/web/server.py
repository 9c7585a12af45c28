"""The live pages, on loopback."""

import os
import socket
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from urllib.parse import quote, urlencode

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evh.project import ProjectLike, Refused
from evh.views.public import Catalog, open_catalog
from evh.web.pages import CSV, PAGES
from evh.web.rendering import POLICY, STATIC, Renderer
from evh.web.url_state import Nothing, SheetState, as_pairs, parse_state, readable_pairs

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8765
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # Text may be hidden later.
}


def serve_catalog(
    *,
    port: int | None = None,
    hosts: Sequence[str] = (),
    ready: Callable[[str], object] = print,
    project: ProjectLike = None,
) -> None:
    """Serve the pages on loopback until interrupted.

    Args:
        port: The port. Default: 8765, or any that is free.
        hosts: Further host names to answer to, as a proxy passes them on.
        ready: Called with the pages' address, once they can be asked for.
        project: A project or an export, or its folder. Default: the nearest.

    Raises:
        Refused: The port cannot be used, or a host's name is not one.
    """
    app = catalog_app(hosts=hosts, project=project)
    with _listen(port) as listening:
        ready(f"http://{LOOPBACK}:{listening.getsockname()[1]}/")
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", server_header=False)
        uvicorn.Server(config).run([listening])


def catalog_app(*, hosts: Sequence[str] = (), project: ProjectLike = None) -> Starlette:
    """Make the pages an ASGI application, which answers only to loopback's names and to `hosts`.

    Args:
        hosts: Further host names to answer to.
        project: A project or an export, or its folder. Default: the nearest.

    Returns:
        The application. It never writes.

    Raises:
        Refused: A host's name is not one, or there is no project.
    """
    if odd := [host for host in hosts if not host or {*host} & {*"*:/"}]:
        raise Refused(f"{odd[0]!r} is not the name of a host.", "Give a bare name, such as evals.example.com.")
    catalog = open_catalog(project)
    renderer = Renderer(catalog, _address, live=True)

    def refused(_: Request, error: Exception) -> Response:
        assert isinstance(error, Refused)
        return HTMLResponse(renderer.error(error), 404 if error.message.startswith("There is no ") else 400)

    def missing(request: Request, _: Exception) -> Response:
        return refused(request, Refused("There is no such page."))

    routes = [Route("/" + name.removeprefix("index"), partial(_page, renderer, name)) for name in PAGES]
    routes += [Route(f"/{CSV}", partial(_csv, catalog))]
    routes += [Route(f"/{path.name}", partial(_asset, path.name)) for path in STATIC.iterdir()]
    allowed = [LOOPBACK, "localhost", *map(str.lower, hosts)]
    guards = [Middleware(_WithHeaders), Middleware(TrustedHostMiddleware, allowed_hosts=allowed, www_redirect=False)]
    app = Starlette(routes=routes, middleware=guards, exception_handlers={Refused: refused, 404: missing})
    app.router.redirect_slashes = False
    return app


def newest_sheet(project: ProjectLike = None) -> str:
    """Find the sheet that has the newest finished run.

    Args:
        project: The project or its folder. By default, the nearest with evh.toml.

    Returns:
        Its address, below the pages' own. With no finished run it is empty.
    """
    finished = [run for run in open_catalog(project).listing("runs") if run["finished"]]
    if not finished:
        return ""
    return _address("sheet", SheetState(dataset=max(finished, key=lambda run: run["created_at"])["dataset"]))


def _address(page: str, state: Nothing) -> str:
    query = urlencode(as_pairs(state), safe=":/")
    return ("./" if page == "index" else page) + (f"?{query}" if query else "")


def _page(renderer: Renderer, name: str, request: Request) -> Response:
    shape = PAGES[name].state
    pairs, unreadable = readable_pairs(shape, request.query_params.multi_items())
    return HTMLResponse(renderer.page(name, parse_state(shape, pairs), unreadable))


def _csv(catalog: Catalog, request: Request) -> Response:
    state = parse_state(SheetState, request.query_params.multi_items())
    pieces = catalog.csv(state.subject(), state.selection(0))
    begun = [next(pieces)]  # A refusal must come before the reply starts.
    name = f"attachment; filename*=UTF-8''{quote(state.dataset or 'sheet', safe='')}.csv"
    return StreamingResponse(chain(begun, pieces), media_type="text/csv", headers={"Content-Disposition": name})


def _asset(name: str, _: Request) -> Response:
    return FileResponse(STATIC / name)


def _listen(port: int | None) -> socket.socket:
    if not 0 <= (port or 0) < 2**16:
        raise Refused(f"There is no port {port}.", "Give one from 1 to 65535, or 0 for any that is free.")
    try:
        listening = socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise Refused(f"Port {port} cannot be used: {os.strerror(error.errno or 0)}.", "Give another --port.") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else a reply's body waits on its headers.
    return listening


class _WithHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await self._app(scope, receive, sending)
