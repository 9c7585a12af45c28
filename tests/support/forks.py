"""Real processes that start quickly, by forking the test's own."""

import multiprocessing
import os
import signal

FORK = multiprocessing.get_context("fork")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def was_killed(work):
    """Run `work` in a new process, and say whether it was killed. Any other failure fails the test."""
    process = FORK.Process(target=work, daemon=True)
    process.start()
    process.join(120)
    code = process.exitcode
    process.kill()
    assert code in (0, -signal.SIGKILL), f"exit {code}"
    return code != 0


def race(work, count=8):
    """What `work(number)` gives in each of several processes that start together."""
    start, results = FORK.Barrier(count), FORK.Queue()

    def run(number):
        start.wait(60)
        try:
            results.put(work(number))
        except Exception as error:
            results.put(error)

    processes = [FORK.Process(target=run, args=(number,), daemon=True) for number in range(count)]
    for process in processes:
        process.start()
    found = [results.get(timeout=120) for _ in processes]
    for process in processes:
        process.join()
    return found


class Effects:
    """The outside world: a file of lines that any process can add to, and that no kill can undo."""

    def __init__(self, path):
        self.path = path
        path.write_text("")

    def add(self, line):
        with self.path.open("a") as file:
            file.write(f"{line}\n")

    @property
    def lines(self):
        return self.path.read_text().split()
