"""`evh gate`: the proxy for MCP servers."""

from pathlib import Path
from typing import TYPE_CHECKING

from evh.cli.options import Options
from evh.cli.terminal import say
from evh.project import Refused
from evh.project.errors import command

if TYPE_CHECKING:
    from evh.agent.adapters.mcp.commands import Drafted, Review


def gate(
    *server: str,
    config: Path = Path("gate.yaml"),
    init: bool = False,
    changes: bool = False,
    accept: bool = False,
    options: Options = Options(),
) -> None:
    """Put MCP servers behind the gate. Your MCP client runs this command in place of the server's.

    Example: evh gate --config gate.yaml -- python server.py

    Parameters
    ----------
    server
        After --, the server's command or its streamable HTTP address. The config may name more.
    config
        The gate's YAML file.
    init
        Draft the config from the servers' tools, and pin them.
    changes
        Show the tools that are new or have changed since they were pinned.
    accept
        Pin the tools as they are now, so that the new and changed ones are offered.
    """
    from evh.agent.adapters.mcp import commands
    from evh.project.urls import without_secrets

    if init + changes + accept > 1:
        raise Refused("Give only one of --init, --changes and --accept.")
    if options.project:
        config = options.project / config
    servers = ["--", *map(without_secrets, server)] if server else []
    if init:
        drafted = commands.draft_gate(config, server)
        options.show(drafted, _show_drafted)
        line = command("gate", "--config", drafted.config, *servers)
        options.advise(f"Check it, then have your MCP client run: {line}")
    elif changes or accept:
        review = commands.review_changes(config, server, accept=accept)
        options.show(review, _show_review)
        if review.changes and not accept:
            options.advise(f"If you trust these changes: {command('gate', '--accept', '--config', config, *servers)}")
    else:
        commands.serve_gate(config, server)


def _show_drafted(drafted: "Drafted") -> None:
    from evh.views.formatting import count

    config, pins = Path(drafted.config).name, Path(drafted.pins).name
    say(f"Drafted {config} for {count(len(drafted.tools), 'tool')}, and pinned their definitions in {pins}.")


def _show_review(review: "Review") -> None:
    from evh.views.formatting import count

    for change in review.changes:
        say(change.name)
        for line in change.difference:
            say(f"  {line}")
    if not review.changes:
        say("No pinned tool has changed.")
    elif review.accepted:
        say(f"Accepted {count(len(review.changes), 'change')}. Connect the client again to use the tools.")
