"""Agents behind a gate. Each name is loaded on first use, so that reading a journal imports no policy engine."""

from typing import TYPE_CHECKING

from evh.lazy import exports

if TYPE_CHECKING:
    from evh.agent.agent import Agent as Agent
    from evh.agent.approval import Approval as Approval
    from evh.agent.events import Document as Document
    from evh.agent.gateway import Gateway as Gateway
    from evh.agent.grants import sign_grant as sign_grant
    from evh.agent.grounding import GroundedAnswerVerifier as GroundedAnswerVerifier
    from evh.agent.operating import approvals as approvals
    from evh.agent.operating import approve as approve
    from evh.agent.operating import refuse as refuse
    from evh.agent.operating import resolve as resolve
    from evh.agent.reading import Trace as Trace
    from evh.agent.reading import Traces as Traces
    from evh.agent.reading import runs as runs
    from evh.agent.reading import trace as trace
    from evh.agent.reading import traces as traces
    from evh.agent.replaying import replay as replay
    from evh.agent.replaying import replay_all as replay_all
    from evh.agent.state import Call as Call
    from evh.agent.state import Run as Run
    from evh.agent.state import Summary as Summary
    from evh.agent.stores import Busy as Busy
    from evh.agent.stores import MemoryStore as MemoryStore
    from evh.agent.stores import Store as Store
    from evh.agent.stores import find_store as find_store
    from evh.agent.stores import open_store as open_store
    from evh.agent.tools import FreeText as FreeText
    from evh.agent.tools import Tool as Tool
    from evh.agent.tools import ToolError as ToolError
    from evh.agent.tools import tool as tool
    from evh.agent.verifier import Attempt as Attempt
    from evh.agent.verifier import Verdict as Verdict
    from evh.agent.verifier import Verifier as Verifier
    from evh.agent.whatif import what_if as what_if

_HOMES = {
    "agent": ["Agent"],
    "approval": ["Approval"],
    "events": ["Document"],
    "gateway": ["Gateway"],
    "grants": ["sign_grant"],
    "grounding": ["GroundedAnswerVerifier"],
    "operating": ["approvals", "approve", "refuse", "resolve"],
    "reading": ["Trace", "Traces", "runs", "trace", "traces"],
    "replaying": ["replay", "replay_all"],
    "state": ["Call", "Run", "Summary"],
    "stores": ["Busy", "MemoryStore", "Store", "find_store", "open_store"],
    "tools": ["FreeText", "Tool", "ToolError", "tool"],
    "verifier": ["Attempt", "Verdict", "Verifier"],
    "whatif": ["what_if"],
}
__all__ = [name for names in _HOMES.values() for name in names]
__getattr__ = exports(__name__, _HOMES)
