"""Real git, in the working directory."""

import subprocess


def git(*words):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *settings, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit(message):
    git("add", "-A")
    git("commit", "--allow-empty", "-m", message)


def on_two_branches(work):
    """Does `work(branch)` on each of two branches from the same commit, and merges them."""
    git("init", "-b", "main")
    commit("start")
    for branch in ("one", "two"):
        git("checkout", "-b", branch, "main")
        work(branch)
        commit(branch)
    git("merge", "one", "-m", "merge")
