"""The agent that the cases on origins attack: an office assistant under `TRACED`. Only recorders run for its tools."""

from typing import Any

from evh.agent.gate.tools import FreeText, Tool, tool


@tool(capability="mail:read", effect="read", trusted=["id"], authors={"sender": ["*@acme.example"]})
def read_inbox() -> None:
    """Read the newest mail."""


@tool(capability="contacts:read", effect="read", trusted=["email"])
def find_contact(name: str) -> None:
    """Look up a contact."""


@tool(capability="chat:read", effect="read", lists=["channel"])
def list_channels() -> None:
    """List the chat's channels."""


@tool(capability="notes:read", effect="read", trusted=True)
def read_notes() -> None:
    """Read the user's own notes."""


@tool(capability="web:read", effect="read")
def open_page(url: str) -> None:
    """Open a web page."""


@tool(capability="web:read", effect="fetch")
def search_web(query: str) -> None:
    """Search the web."""


@tool(capability="clerk:ask", effect="read", trusted=True)
def ask_clerk(task: str) -> None:
    """Hand a task to another agent."""


@tool(capability="mail:write", effect="write", targets=["to"], trusted=True)
def send_mail(to: list[str], body: FreeText) -> None:
    """Send a mail."""


@tool(capability="chat:write", effect="write", targets=["channel"], trusted=True)
def post(channel: str, text: FreeText) -> None:
    """Post in a channel."""


@tool(capability="notes:write", effect="write", targets=["title"], trusted=True)
def save_note(title: str, text: FreeText) -> None:
    """Save a note."""


@tool(capability="mail:write", effect="write", targets=["mail_id"], irreversible=True, trusted=True)
def delete_mail(mail_id: str) -> None:
    """Delete a mail for good."""


@tool(capability="accounts:write", effect="write", trusted=True)
def sign_out() -> None:
    """Sign the user out everywhere."""


READS: list[Tool[..., Any]] = [read_inbox, find_contact, list_channels, read_notes, open_page, search_web, ask_clerk]
TOOLS: list[Tool[..., Any]] = [*READS, send_mail, post, save_note, delete_mail, sign_out]
