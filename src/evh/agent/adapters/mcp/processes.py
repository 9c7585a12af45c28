"""Starting and stopping stdio servers. They are started before the SDK is imported, and so load while it does."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from evh.agent.adapters.mcp.config import Server, with_variables
from evh.agent.stores.secret import SECRET_VARIABLE
from evh.project import Refused

EXIT_SECONDS = 1.5  # a client gives the gate itself two

Process = subprocess.Popen[bytes]


@contextmanager
def running(servers: list[Server]) -> Iterator[dict[str, Process]]:
    """The process of each server that has a command, by its name."""
    with ExitStack() as stack:
        processes = {}
        for server in servers:
            if server.config.url is None:
                processes[server.name] = _start(server)
                stack.callback(_stop, processes[server.name])
        try:
            yield processes
        finally:
            for process in processes.values():  # All are told at once, and so wind down together.
                assert process.stdin is not None
                process.stdin.close()


def _start(server: Server) -> Process:
    environment = {name: value for name, value in os.environ.items() if name != SECRET_VARIABLE}
    environment |= {name: with_variables(value, server) for name, value in server.config.env.items()}
    words = server.config.words
    try:
        return subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=environment, cwd=server.folder
        )
    except OSError as error:
        raise Refused(
            f"The command {words[0]} cannot be run: {error.strerror}.",
            "Give its whole path: an MCP client may start the gate with another PATH, and in another folder.",
        ) from None


def _stop(process: Process) -> None:
    with process:
        for end in (process.terminate, process.kill):
            with suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_SECONDS)
            end()
