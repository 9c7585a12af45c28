import subprocess
import sys

import pytest

from evh.execution.function_hash import function_hash

NOTEBOOK = """
import functools, re, sqlite3, threading

PROMPT, WORDS, PATTERN = "Be kind.", {"yes", "no", "maybe"}, re.compile("a+")
LOCK, DATABASE = threading.Lock(), sqlite3.connect(":memory:")

class Client:
    model = "small"
    def __init__(self):
        self._temperature, self.itself = 0.5, self
    @property
    def retries(self):
        return 4

client = Client()

@functools.cache
def helper(text):
    return text.strip()

def make(suffix):
    def arm(text, tries=2):
        with LOCK:
            return [PROMPT + helper(word) for word in WORDS], PATTERN, DATABASE, client, suffix, text in {"p", "q"}
    return arm

arm = functools.partial(make("!"), tries=3)
"""


def hash_of(source):
    variables = {"__name__": "__main__"}
    exec(source, variables)
    return function_hash(variables["arm"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("kind", "rude"),
        ("maybe", "never"),
        ("a+", "b+"),
        ("small", "large"),
        ("0.5", "0.7"),
        ("return 4", "return 5"),
        ("strip", "lower"),
        ('"!"', '"?"'),
        ("tries=2", "tries=1"),
        ("tries=3", "tries=1"),
        ("PROMPT +", "PROMPT *"),
    ],
)
def test_a_change_to_anything_that_the_function_reaches_changes_its_hash(old, new):
    assert hash_of(NOTEBOOK.replace(old, new)) != hash_of(NOTEBOOK)


def test_comments_and_variables_that_it_does_not_use_change_nothing():
    assert hash_of(f"# A comment.\nUNUSED = 1\n{NOTEBOOK}") == hash_of(NOTEBOOK)


def test_processes_agree_until_a_module_that_is_imported_late_changes(tmp_path):
    late = "def late():\n    import helpers\n    return arm\n"
    show = "from evh.execution.function_hash import function_hash\nprint(function_hash(late))"
    (tmp_path / "script.py").write_text(NOTEBOOK + late + show)
    hashes = []
    for helpers in ("X = 1", "X = 1", "X = 2"):
        (tmp_path / "helpers.py").write_text(helpers)
        hashes.append(subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path))
    assert hashes[0] == hashes[1] != hashes[2]
