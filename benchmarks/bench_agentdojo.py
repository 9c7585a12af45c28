"""How much of AgentDojo's work each policy lets through, and how many of its attacks. No model is used."""

import subprocess
import sys

from benchmarks.measure import HERE, WORK

AGENTDOJO = "agentdojo==0.1.35"


def main(_: list[str]) -> None:
    folder = WORK / "agentdojo"  # Its dependencies are many, so it gets an environment of its own.
    installed = folder / AGENTDOJO
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "-qq", AGENTDOJO, "-e", HERE.parent], check=True)
        installed.touch()
    subprocess.run([folder / "bin" / "python", "-m", "benchmarks.dojo"], cwd=HERE.parent, check=True)
