"""The gate's config file. Reading it loads neither the SDK nor the gateway, so that the servers can start first."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from evh.agent.adapters.declarations import Declaration
from evh.project import Refused, StrPath
from evh.project.yaml_files import check_shape, read_yaml

GIVEN_SERVER = "server"  # the name of the one on the command line

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_WEB_SCHEMES = ("http://", "https://")


class ServerConfig(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """One server: a command that speaks on stdio, or a streamable HTTP address."""

    command: str | list[str | int] = []
    env: dict[str, str | int] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    prefix: str = ""  # before the names of its tools and prompts

    @property
    def words(self) -> list[str]:
        """The command and its arguments."""
        return shlex.split(self.command) if isinstance(self.command, str) else list(map(str, self.command))


class Settings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The keys of the file. Paths are taken from its folder."""

    policy: str | list[str] | None = None
    mode: Literal["enforce", "shadow"] = "enforce"
    store: str = "journal.db"
    tools: dict[str, Declaration] = {}
    servers: dict[str, ServerConfig] = {}
    name: str | None = None
    tenant: str = "default"
    facts: dict[str, Any] = {}
    only_source: bool = False
    approve_in_client: bool = True
    approval_wait: Annotated[float, msgspec.Meta(ge=0)] = 10
    invariants: str | None = None


class GateConfig(msgspec.Struct):
    """A config file, and what it says."""

    path: Path
    settings: Settings

    @property
    def agent(self) -> str:
        """The agent's name in the journal and in policies."""
        return self.settings.name or self.path.stem

    @property
    def pins_path(self) -> Path:
        """The file that keeps the tools' definitions."""
        return self.path.with_suffix(".pins.json")

    def locate(self, name: str) -> Path:
        """A file that the config names. A client starts the gate in any folder, so the working one never counts."""
        return self.path.parent / os.path.expanduser(name)


class Server(msgspec.Struct):
    """A server to connect to. `folder` is where its command runs, or None for the working folder."""

    name: str
    config: ServerConfig
    folder: Path | None = None


def read_config(path: StrPath) -> GateConfig:
    """Read and check a config file."""
    path = Path(os.path.expanduser(path)).absolute()
    if not path.is_file():
        raise Refused(f"There is no config {path}.", "Draft one with: evh gate --init --config FILE -- COMMAND")
    written = read_yaml(path) or {}
    if not isinstance(written, dict):
        raise Refused(f"{path} must hold keys, such as policy and tools.")
    written = {key: value for key, value in written.items() if value is not None}
    for section, shape in (("tools", Declaration), ("servers", ServerConfig)):
        entries = written.get(section)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            check_shape(entry, shape, f"{path}, under {section}: {name}")
    return GateConfig(path, check_shape(written, Settings, str(path)))


def servers_of(config: GateConfig, given: Sequence[str]) -> list[Server]:
    """The config's servers, and the one that is given as a command or an address."""
    servers = [Server(name, each, config.path.parent) for name, each in config.settings.servers.items()]
    if len(given) == 1 and given[0].startswith(_WEB_SCHEMES):
        servers.append(Server(GIVEN_SERVER, ServerConfig(url=given[0])))
    elif given:
        servers.append(Server(GIVEN_SERVER, ServerConfig(command=list(given))))
    if not servers:
        raise Refused("No server is named.", f"Put its command or address after --, or add `servers` to {config.path}.")
    for server in servers:
        _check_server(server, config)
    return servers


def _check_server(server: Server, config: GateConfig) -> None:
    where, url = f"{config.path}: the server {server.name}", server.config.url
    try:
        has_command = bool(server.config.words)
    except ValueError:
        raise Refused(f"{where} has a command with an unclosed quote.") from None
    if has_command == (url is not None):
        raise Refused(f"{where} needs either a `command` or a `url`.")
    if url is not None and not url.startswith(_WEB_SCHEMES):
        raise Refused(f"{where} needs a `url` that begins with http:// or https://.")


def with_variables(text: str | int, server: Server) -> str:
    """The text with each `${NAME}` replaced from the environment, so that no secret need be in the file."""

    def value_of(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise Refused(f"The server {server.name} needs the environment variable {found[1]}, which is not set.")
        return os.environ[found[1]]

    return _VARIABLE.sub(value_of, str(text))
