"""What `evh gate` does: draft a config, serve a client, and review the tools' changes."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import yaml

from evh.agent.adapters.mcp import pins, processes
from evh.agent.adapters.mcp.config import GateConfig, Server, Settings, read_config, servers_of
from evh.project import Refused, StrPath
from evh.project.errors import command
from evh.project.files import make_folder, write_atomic
from evh.project.text import read_text


class Drafted(msgspec.Struct):
    """A config that was just drafted."""

    config: str
    pins: str
    tools: list[str]


class Review(msgspec.Struct):
    """How the tools differ from their pins, and whether that was just accepted."""

    changes: list[pins.Change]
    accepted: bool


def serve_gate(config: StrPath, server: Sequence[str] = ()) -> None:
    """Serve one MCP client on stdin and stdout, with the servers' tools behind the gate, until it leaves.

    Args:
        config: The gate's YAML file.
        server: A server's command and arguments, or its address alone, besides those in the config.

    Raises:
        Refused: The config or the policy does not fit the tools, or a server cannot be reached.
    """
    gate = read_config(config)
    servers = servers_of(gate, server)
    # The model is shown this, so it leaves out the server's own command line, which may hold a key.
    review = command("gate", "--changes", "--config", gate.path, *(["--", "COMMAND"] if server else []))
    with processes.running(servers) as started, _client_pipes() as client:
        with _without_collection():
            import anyio

            from evh.agent.adapters.mcp.proxy import serve
        anyio.run(serve, gate, servers, started, client, review)


def draft_gate(config: StrPath, server: Sequence[str] = ()) -> Drafted:
    """Write a config that declares the servers' tools, and pin them.

    Args:
        config: The file to write. If it exists and has no `tools`, they are added to it.
        server: As for `serve_gate`.

    Returns:
        The two files, and the tools' names.

    Raises:
        Refused: The config declares tools already, or a server cannot be reached.
    """
    from evh.agent.adapters.mcp import draft

    path = Path(os.path.expanduser(config)).absolute()
    gate = read_config(path) if path.exists() else GateConfig(path, Settings())
    written = read_text(path) if path.exists() else draft.SETTINGS
    if any(line.startswith("tools:") for line in written.splitlines()) or gate.settings.tools:
        raise Refused(f"{path} has `tools` already.", "Remove that key to draft it again, or give another --config.")
    offered = _offered(servers_of(gate, server))
    tools = {name: each for name, each in offered.items() if "inputSchema" in each}
    text = f"{written.rstrip()}\n\n{draft.tools_section(tools)}"
    try:
        yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        raise Refused(
            f"`tools` cannot be added to {path}.", "Start each of its keys on a line, with no braces."
        ) from None
    make_folder(path.parent)
    pins.accept(gate, offered)
    write_atomic(path, text.encode())
    return Drafted(str(path), str(gate.pins_path), list(tools))


def review_changes(config: StrPath, server: Sequence[str] = (), *, accept: bool = False) -> Review:
    """Compare the servers' tools with their pins.

    Args:
        config: The gate's YAML file.
        server: As for `serve_gate`.
        accept: Pin the tools as they are now, so that those which were withheld are offered again.

    Returns:
        How each definition differs from the pin that it had, and the whole of each new one.

    Raises:
        Refused: A server cannot be reached, or the config or the policy does not fit the tools to accept.
    """
    from evh.agent.adapters.mcp.gateway import ProxyGateway

    gate = read_config(config)
    offered, before = _offered(servers_of(gate, server)), pins.read_pins(gate)
    if accept:
        ProxyGateway(gate, before | offered)  # Pins that the gate could not start with are not written.
        pins.accept(gate, offered)
    return Review(list(pins.changes(before, offered)), accept)


def _offered(servers: list[Server]) -> dict[str, pins.Definition]:
    with processes.running(servers) as started:
        import anyio

        from evh.agent.adapters.mcp import upstream

        async def ask() -> dict[str, pins.Definition]:
            async with upstream.connected(servers, started) as upstreams:
                return upstream.definitions(await upstream.all_offers(upstreams))

        return anyio.run(ask)


@contextmanager
def _client_pipes() -> Iterator[tuple[int, int]]:
    """Stdin and stdout. They are made non-blocking, which a terminal must not be left as."""
    try:
        yield 0, 1
    finally:
        os.set_blocking(0, True)
        os.set_blocking(1, True)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Importing the SDK makes a great many objects, of which none is garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
