"""Ending a command at each of its steps on disk, as a kill or a full disk would."""

import errno
import os
import signal
import sys

from evh.cli import main

_STEPS = ("fsync", "rename", "replace", "mkdir", "unlink", "rmdir")


def run_until(step, words, *, full_disk=False):
    """Run a command in a child that is cut off before its nth step. Gives its exit code, or None if it got through."""
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return None if code == 99 else code
    left = step

    def guarded(real):
        def call(*arguments, **options):
            nonlocal left
            left -= 1
            if left < 0 and not full_disk:
                os.kill(os.getpid(), signal.SIGKILL)
            if left < 0 and real.__name__ in ("fsync", "mkdir"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        return call

    code = 98  # a traceback
    try:
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        for name in _STEPS:
            setattr(os, name, guarded(getattr(os, name)))
        code = main([str(word) for word in words])
    finally:
        os._exit(99 if left >= 0 and code == 0 else code)
