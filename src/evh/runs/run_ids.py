"""A run's id. Two checkouts that run the same arm get different answers, so they must not give it the same id."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evh.project import Project
from evh.project.hashing import hash_value
from evh.project.manifests import NAME_BYTES
from evh.runs.run import unfinished_runs

_DIGITS = 8


class GitHead(NamedTuple):
    """What is checked out."""

    commit: str
    branch: str


def git_head(root: Path) -> GitHead | None:
    """None outside a git repository, and before its first commit."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return None
    import subprocess

    try:
        asked = subprocess.run(["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"], cwd=root, capture_output=True)
    except OSError:
        return None
    words = asked.stdout.decode(errors="replace").splitlines()
    return GitHead(*words) if asked.returncode == 0 and len(words) == 2 else None


def run_id(project: Project, arm: str, request_hash: str, attempt: Sequence[object], head: GitHead | None) -> str:
    """ARM-DIGITS. The first half of the digits comes from the request alone, and the second from the checkout too.

    `attempt` tells apart runs of one request. A run that was stopped keeps its id, whatever is checked out since.
    """
    digest = hash_value([request_hash, *attempt])
    stem = arm.encode()[: NAME_BYTES - _DIGITS - 1].decode(errors="ignore")
    first_half = f"{stem}-{digest[: _DIGITS // 2]}"
    for run in unfinished_runs(project):
        if run.request_hash == request_hash and run.name.startswith(first_half):
            return run.name
    checkout = head and [os.uname().nodename, os.fsencode(project.root.resolve()), *head]
    return first_half + hash_value([digest, checkout])[: _DIGITS // 2]
