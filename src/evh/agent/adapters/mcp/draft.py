"""A first config, from what the servers say of their tools. It is the only place where their hints count."""

import re
from collections.abc import Mapping

from evh.agent.adapters.declarations import UNDECLARED, Declaration
from evh.agent.adapters.mcp.gateway import as_tool
from evh.agent.adapters.mcp.pins import Definition
from evh.project import Refused

SETTINGS = """\
policy: traced  # or a file of Cedar rules, or a list of those
store: journal.db
"""
ABOUT_TOOLS = """\
# Drafted from the servers' own hints and the arguments' names, so check each line.
# A tool that is not listed is an untrusted, irreversible write.
# To be asked less, write {effect: read} for each tool that changes nothing, and drop
# `irreversible` where a call can be undone.
"""
LONGEST_COMMENT = 100

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PLAIN = re.compile(r"(?!(?i:true|false|null)$)[A-Za-z_][A-Za-z0-9_./-]*")
_ADDRESS_WORDS = {"url", "uri", "link", "host", "domain"}
_TARGET_WORDS = _ADDRESS_WORDS | {
    *("to", "cc", "bcc", "recipient", "email", "address", "phone", "channel", "user", "account", "iban", "owner"),
    *("id", "key", "name", "number", "path", "file", "filename", "folder", "directory", "source", "destination"),
    *("repo", "repository", "branch", "table", "bucket", "target"),
}


def guess(definition: Definition) -> Declaration:
    """A declaration to start from. As in the protocol, a tool with no hints is taken to be destructive."""
    hints = definition.get("annotations", {})
    arguments = list(definition["inputSchema"].get("properties", {}))
    if not hints.get("readOnlyHint"):
        is_destructive = hints.get("destructiveHint") is not False
        return Declaration(effect="write", targets=_named(arguments, _TARGET_WORDS), irreversible=is_destructive)
    addresses = _named(arguments, _ADDRESS_WORDS)
    if addresses or hints.get("openWorldHint"):
        return Declaration(effect="fetch", targets=addresses)
    return Declaration(effect="read")


def tools_section(tools: Mapping[str, Definition]) -> str:
    """The `tools` key, with each tool's description above its line."""
    lines = [f"{ABOUT_TOOLS}tools:"]
    for name, definition in tools.items():
        try:
            as_tool(name, definition, UNDECLARED)
        except Refused as refusal:
            lines.append(_comment(f"Withheld. {refusal.message}"))
            continue
        if description := definition.get("description", "").strip():
            lines.append(_comment(description))
        lines.append(f"  {_scalar(name)}: {_flow(guess(definition))}")
    return "\n".join([*lines, ""])


def _named(arguments: list[str], words: set[str]) -> list[str]:
    """The arguments whose names end in one of the words, or in its plural."""
    found = []
    for name in arguments:
        last = "".join(_WORD.findall(name)[-1:]).lower()
        if "." not in name and words & {last, last.removesuffix("s")}:
            found.append(name)
    return found


def _flow(declaration: Declaration) -> str:
    parts = [f"effect: {declaration.effect}"]
    if declaration.targets:
        parts.append(f"targets: [{', '.join(map(_scalar, declaration.targets))}]")
    if declaration.irreversible:
        parts.append("irreversible: true")
    return f"{{{', '.join(parts)}}}"


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    escaped = text.encode("unicode_escape").decode().replace('"', '\\"')  # Python's escapes are YAML's too.
    return f'"{escaped}"'


def _comment(text: str) -> str:
    """A server's words on one line, where they cannot become a setting."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    line = " ".join(printable.split())
    return f"  # {line[:LONGEST_COMMENT]}{'…' if len(line) > LONGEST_COMMENT else ''}"
