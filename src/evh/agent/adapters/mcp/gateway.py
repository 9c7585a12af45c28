"""A gateway made of a gate's config and its pins. No server is needed, so the red team can attack it in CI."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from evh.agent.adapters.declarations import UNDECLARED, Declaration, declared_tool
from evh.agent.adapters.mcp.config import GateConfig, read_config
from evh.agent.adapters.mcp.pins import Definition, read_pins
from evh.agent.gate.gateway import Gateway
from evh.agent.gate.policy.built_in import BY_NAME
from evh.agent.gate.session import Session
from evh.agent.gate.tools import Tool
from evh.agent.journal.events import Document, Inherited, Started
from evh.agent.stores.addresses import is_database
from evh.models.interface import ToolSpec
from evh.project import Refused, StrPath
from evh.project.errors import command, unknown
from evh.project.progress import note
from evh.project.values import as_list

UNSEEN_TEXT = Document("Whatever the MCP client has read outside the gate.", source="client")

forwarding: ContextVar[Callable[[], Awaitable[str]]] = ContextVar("forwarding")  # sends the call that is being made


class ProxyGateway(Gateway):
    """A gateway whose tools are MCP servers', and whose runs are a client's connections."""

    def __init__(self, config: GateConfig, pins: Mapping[str, Definition]) -> None:
        self.config = config
        settings = config.settings
        policy: list[str | Path] = [BY_NAME.get(each) or config.locate(each) for each in as_list(settings.policy)]
        store = settings.store if is_database(settings.store) else config.locate(settings.store)
        super().__init__(
            config.agent, tools=_tools(config, pins), policy=policy or None, store=store, mode=settings.mode
        )

    @contextmanager
    def begin(
        self, start: Started, tenant: str, token: str | None, parent: Session | Inherited | None = None
    ) -> Iterator[Session]:
        """Start a run, which has read untrusted text already unless the gate is its client's only source."""
        start.proxied = True
        start.facts = self.config.settings.facts | start.facts
        if not self.config.settings.only_source:
            start.documents = (*start.documents, UNSEEN_TEXT)
        with super().begin(start, tenant, token, parent) as session:
            yield session


def load_gateway(path: StrPath) -> ProxyGateway:
    """The gateway of a config whose tools have been pinned."""
    config = read_config(path)
    if not config.pins_path.exists():
        raise Refused(
            f"The tools of {config.path} are not known, since there is no {config.pins_path.name} beside it.",
            f"Pin them, and commit that file: {command('gate', '--accept', '--config', path)} -- COMMAND",
        )
    return ProxyGateway(config, read_pins(config))


def _tools(config: GateConfig, pins: Mapping[str, Definition]) -> list[Tool[..., Any]]:
    definitions = {name: each for name, each in pins.items() if "inputSchema" in each}
    declared = config.settings.tools
    for name in declared.keys() - definitions.keys():
        raise unknown("tool", name, definitions, f"the servers, though {config.path} declares it")
    tools = []
    for name, definition in definitions.items():
        try:
            tools.append(as_tool(name, definition, declared.get(name, UNDECLARED)))
        except Refused as refusal:
            if name in declared:
                raise Refused(f"{config.path}: {refusal.message}", refusal.hint) from None
            note(f"{refusal.message} It is withheld.")
    return tools


def as_tool(name: str, definition: Definition, declaration: Declaration) -> Tool[..., Any]:
    """A server's tool, as the user has declared it."""
    spec = ToolSpec(name, definition.get("description", ""), definition["inputSchema"])
    return declared_tool(_forward, spec, declaration)


async def _forward(**_checked: Any) -> str:
    """The server gets the arguments as the client wrote them, and fills in its own defaults."""
    return await forwarding.get()()
