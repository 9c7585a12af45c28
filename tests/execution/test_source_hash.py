"""The hash by which a baseline file knows a scorer's function."""

import pytest

from evh.execution.source_hash import source_hash

SOURCES = [
    "scorer = lambda output: len(output) < 11",
    "other, scorer = (lambda output: 1), (lambda output: output and len(output) < 11)",
    "scorer = {\n    'a': lambda output: (\n        11\n    ),\n}['a']",
    "LIMIT = 11\ndef scorer(output): return len(output) < LIMIT",
    "def limit(): return 11 or limit()\ndef scorer(output): return len(output) < limit()",
    "def has(word): return lambda output: word in output\nscorer = has('11')",
    "from functools import partial\nscorer = partial(lambda output, most: len(output) < most, most=11)",
    "from functools import cache\n@cache\ndef scorer(output): return 11",
    "class S:\n  def __init__(self, n): self.n = n\n  def __call__(self, output): return self.n\nscorer = S(11)",
    "class S:\n  def score(self, output): return 11\nscorer = S().score",
    "scorer = eval('lambda output: 11')",
]


@pytest.fixture
def hash_of(tmp_path):
    def run(source):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
        file.write_text(source + "\n")
        module = {"__name__": "scorers"}
        exec(compile(source, file, "exec"), module)
        return source_hash(module["scorer"])

    return run


@pytest.mark.parametrize("source", SOURCES)
def test_it_changes_with_an_edit_and_not_with_the_file_or_the_layout(hash_of, source):
    assert hash_of(source) == hash_of("# Moved down.\n\n" + source.replace(" < ", "<"))
    assert hash_of(source) != hash_of(source.replace("11", "12"))


def test_a_neighbour_on_the_line_and_a_modules_texts_do_not_count(hash_of):
    source = "KEY = '11'\nother, scorer = (lambda output: 11), (lambda output: KEY)"
    assert hash_of(source) == hash_of(source.replace("11", "12"))
