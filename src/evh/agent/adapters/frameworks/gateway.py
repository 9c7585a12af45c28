"""A gateway whose tools are a framework's own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, Required, TypedDict, Unpack

from evh.agent.adapters.declarations import UNDECLARED, Declaration, declared_tool
from evh.agent.gate import session
from evh.agent.gate.gateway import Gateway
from evh.agent.gate.policy.evaluation import PolicySource
from evh.agent.gate.session import Arguments, Session
from evh.agent.gate.setting_checks import require
from evh.agent.gate.tools import Tool, ToolError
from evh.agent.gate.verifier import Verifier
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.chain import Clock
from evh.agent.journal.events import Inherited, Mode, Received, Started
from evh.agent.stores import Address
from evh.models.interface import ToolSpec
from evh.project.errors import Refused, listed, unknown
from evh.project.yaml_files import check_shape
from evh.telemetry import Telemetry

UNGATED = "ungated"  # in `context.untrusted`, for whatever the tools outside the gate have read

Runner = Callable[[Any, str], Any]


class GateOptions(TypedDict, total=False):
    """The keywords of each framework's `gate`. Those with no comment are as for `Gateway`."""

    store: Required[Address]
    tools: Mapping[str, Mapping[str, Any]]  # by name, the keywords of `@tool`, and `free_text` for prose arguments
    policy: PolicySource | None
    mode: Mode
    name: str  # Default: the agent's own.
    allow_ungated: bool  # Accept tools that the gate cannot stand in front of.
    run: Runner  # How an evaluation gets an answer, from the gated agent and a prompt. Sync or async.
    verifier: Verifier | None
    telemetry: Telemetry | None
    grant_key: Any
    approval_seconds: float
    clock: Clock


@dataclass(eq=False)
class Framework:
    """What an adapter has found in an agent."""

    name: str | None
    run: Runner | None
    specs: list[ToolSpec] = field(default_factory=list)
    ungated: list[str] = field(default_factory=list)  # the tools that the gate cannot list, or stand in front of
    gated: Any = None  # the copy of the agent whose tools go through the gate
    pause_types: tuple[type, ...] = ()  # of what the agent gives in place of an answer when it stops to wait

    def session(self, tool: str) -> Session:
        """The open run that a call of this tool belongs to."""
        found = session.current.get()
        if found is None or getattr(found.gateway, "framework", None) is not self:
            raise Refused(
                f"The tool {tool} was called outside a run of its gateway.",
                "Run the agent inside `with gateway.open(goal, tenant=...) as session:`.",
            )
        return found


class Simulator(Protocol):
    """What answers the calls, in place of the tools, while an agent is tried on a recording."""

    async def call(self, opened: Session, tool: str, arguments: Arguments) -> Call:
        """Take a call to its end, through any approval."""


class FrameworkGateway(Gateway):
    """The gateway that a framework's `gate` gives. It is used as any `Gateway` is."""

    def __init__(self, framework: Framework, **options: Unpack[GateOptions]) -> None:
        for key in options.keys() - GateOptions.__annotations__.keys():
            raise unknown("keyword of gate", key, GateOptions.__annotations__)
        require("store" in options, "store", 'given, as in store="journal.db"')
        if framework.ungated and not options.get("allow_ungated"):
            raise Refused(
                f"The gate cannot stand in front of these tools: {listed(framework.ungated)}.",
                "Pass allow_ungated=True to let them run unchecked. Put `evh gate` in front of an MCP server.",
            )
        self.framework, self.options = framework, options
        self.simulator: Simulator | None = None
        own = ("tools", "name", "allow_ungated", "run")
        settings: dict[str, Any] = {key: value for key, value in options.items() if key not in own}
        name = options.get("name") or framework.name or "agent"
        super().__init__(name, tools=_tools(framework.specs, options.get("tools", {})), **settings)

    def is_pause(self, answer: object) -> bool:
        """Whether this is the framework's request for approvals."""
        is_interrupted_graph = isinstance(answer, dict) and bool(answer.get("__interrupt__"))
        return is_interrupted_graph or isinstance(answer, self.framework.pause_types)

    def copy(self, **changes: Any) -> "FrameworkGateway":
        """A gateway for the same agent, with some of the keywords of `gate` changed."""
        options: Any = {**self.options, "store": self.store, **changes}
        return FrameworkGateway(self.framework, **options)

    @contextmanager
    def begin(
        self, start: Started, tenant: str, token: str | None, parent: Session | Inherited | None = None
    ) -> Iterator[Session]:
        """Start a run. If some tools are outside the gate, it has read untrusted text from the start."""
        start.in_framework = True
        with super().begin(start, tenant, token, parent) as opened:
            if self.framework.ungated:
                opened.journal.record(Received("untrusted", "", UNGATED))
            yield opened


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Say which extra to install if an import in the block fails."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{error}. This adapter needs: pip install 'evh[{extra}]'") from error


def _tools(specs: list[ToolSpec], declared: Mapping[str, Mapping[str, Any]]) -> list[Tool[..., Any]]:
    require(isinstance(declared, Mapping), "tools", 'a dict by name, such as {"balance": {"effect": "read"}}')
    distinct = [spec for place, spec in enumerate(specs) if spec not in specs[:place]]  # Agents may share a tool.
    names = [spec.name for spec in distinct]
    for name in declared.keys() - set(names):
        raise unknown("tool", name, names, "the agent, though `tools` declares it")
    declarations = {name: check_shape(each, Declaration, f"tools[{name!r}]") for name, each in declared.items()}
    return [declared_tool(_only_in_framework, spec, declarations.get(spec.name, UNDECLARED)) for spec in distinct]


def _only_in_framework(**_arguments: Any) -> None:
    """A framework's tool needs its framework's context, so each call brings its own body."""
    raise ToolError("This tool can be run only by its own agent.")
