"""Running a command in a forked child: under caps on memory and time, and cut off as a kill or a full disk would."""

import ctypes
import errno
import faulthandler
import gc
import io
import os
import pickle
import resource
import signal
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from evh.cli import main

TRACEBACK = 98
MEMORY_BYTES = 1 << 30
CPU_SECONDS = 20
WAITING_SECONDS = 120

_STEPS = ("fsync", "rename", "replace", "mkdir", "unlink", "rmdir")


@dataclass
class Ended:
    code: int  # negative for a signal
    out: str = ""
    err: str = ""
    noted: object = None  # what `prepare` gave, as it was at the end


def start(words, prepare=lambda: None):
    """Begin a command in a child, which calls `prepare` first. Gives a function that waits for its end."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(reading)
            with open(writing, "wb") as pipe:
                pickle.dump(_play([str(word) for word in words], prepare), pipe)
        finally:
            os._exit(0)
    os.close(writing)

    def wait():
        with open(reading, "rb") as pipe:
            sent = pipe.read()
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return pickle.loads(sent) if sent else Ended(code or TRACEBACK)

    return wait


def _play(words, prepare):
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    sys.stdin = open(os.devnull)  # noqa: SIM115
    sys.stdout, sys.stderr = streams = [io.TextIOWrapper(_Kept(), "utf-8", "replace") for _ in range(2)]
    inherited = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (inherited + MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    signal.alarm(WAITING_SECONDS)
    faulthandler.disable()
    gc.freeze()  # A collection would copy every page of the parent's.
    noted = None
    try:
        noted = prepare()
        code = main(words)
    except BaseException:
        code = TRACEBACK
        traceback.print_exc(limit=-12, chain=False)
    for stream in streams:
        stream.flush()
    return Ended(code, *(stream.buffer.getvalue().decode() for stream in streams), noted)


class _Kept(io.BytesIO):
    def close(self):
        """What was printed is read after the command has ended."""


def cut_off(step, *, full_disk=False):
    """End this process before its nth step on disk, or fill the disk then. Gives the list of the steps taken."""
    taken = []

    def guarded(real):
        def call(*arguments, **options):
            taken.append(real.__name__)
            if len(taken) > step and not full_disk:
                os.kill(os.getpid(), signal.SIGKILL)
            if len(taken) > step and real.__name__ in ("fsync", "mkdir"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        return call

    for name in _STEPS:
        setattr(os, name, guarded(getattr(os, name)))
    return taken


def limit_files(size):
    """Fail every write past a file's nth byte, also those of SQLite and Arrow."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def obey_permissions():
    """Give up root's power to write where the permissions forbid it. Another user might not reach this Python."""
    if os.geteuid() == 0:
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()  # see capset(2)
        assert ctypes.CDLL(None).capset(header, nothing) == 0


def run_until(step, words, *, full_disk=False):
    """Run a command in a child that is cut off before its nth step. Gives its exit code, or None if it got through."""
    ended = start(words, lambda: cut_off(step, full_disk=full_disk))()
    return None if ended.code == 0 and len(ended.noted) <= step else ended.code
