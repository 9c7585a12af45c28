"""The commands that show a project to others. None of them changes it, and none shows hidden text."""

import sys
from pathlib import Path

from evh.cli.options import Options, Several
from evh.cli.terminal import say
from evh.project.progress import listener, note
from evh.views.formatting import count


def catalog_serve(
    *, port: int | None = None, allow_host: Several = None, no_browser: bool = False, options: Options = Options()
) -> None:
    """Serve the pages and the inspector, on this machine only.

    On a terminal, it opens the browser at the newest run's sheet.

    Example: evh catalog-serve --port 8765

    Parameters
    ----------
    port
        Default: 8765, or any free one if that is taken.
    allow_host
        Also answer to these host names, as a reverse proxy in front passes them on.
    no_browser
        Only print the address.
    """
    from evh.web.server import newest_sheet, serve_catalog

    def ready(url: str) -> None:
        options.show({"url": url}, lambda _: say(f"The pages are at {url}"))
        sys.stdout.flush()
        note("Press Ctrl+C to stop.")
        listener.set(None)  # What a page chose for its reader is no news here.
        if sys.stdout.isatty() and not (no_browser or options.json):
            _open_browser(url + newest_sheet(options.project))

    serve_catalog(port=port, hosts=allow_host or (), ready=ready, project=options.project)


def _open_browser(url: str) -> None:
    """From a thread, since some browsers do not return until the page has been served."""
    import threading
    import webbrowser

    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def catalog(*, out: Path, options: Options = Options()) -> None:
    """Write the pages as static files, which need no server.

    Example: evh catalog --out site

    Parameters
    ----------
    out
        A new or empty folder, or an earlier catalog to replace.
    """
    from evh.web.site import write_catalog

    written = write_catalog(out, project=options.project)
    options.show(written, lambda _: say(f"Wrote {count(written.files, 'file')}. Open {out / 'index.html'}"))
    options.suggest("catalog-serve")


def mcp(*, options: Options = Options()) -> None:
    """Offer the same views as read-only MCP tools, over stdio.

    Example: evh mcp --project /path/to/project
    """
    from evh.mcp.server import serve_mcp

    listener.set(None)
    serve_mcp(project=options.project)


def export(*, out: Path, options: Options = Options()) -> None:
    """Write the copy that a deployment serves: the same figures, and no hidden text.

    Example: evh export --out deploy

    Parameters
    ----------
    out
        A new or empty folder, or an earlier export to replace.
    """
    from evh.workflows.exporting import export_project

    written = export_project(out, project=options.project)
    options.show(written, lambda _: say(f"Wrote {count(written.files, 'file')} to {out}."))
    Options(project=out, json=options.json).suggest("catalog-serve")
