"""Run a program and report what it cost: launcher.py REPORT PROGRAM [WORD ...].

A process's peak memory starts from its parent's, so whatever is measured is a child of this small one.
REPORT gets a line with the program's id, and at its end one with its seconds, CPU seconds and peak in megabytes.
"""

import os
import signal
import sys
import time

report, *line = sys.argv[1:]
with open(report, "w") as file:
    start = time.perf_counter()
    child = os.posix_spawnp(line[0], line, os.environ)
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    print(child, file=file, flush=True)
    _, status, usage = os.wait4(child, 0)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
