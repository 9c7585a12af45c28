"""A scrub's protection carries on to the captures that continue it."""

import shlex
import sys
from pathlib import Path

import pytest

SCRUB = "import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\nfile.write_text(file.read_text().replace('Zqx', '-'))\n"
SCRUBBER = f"{shlex.quote(sys.executable)} scrub.py {{records}}"


@pytest.fixture
def continued(evh):
    """What the capture `april` printed. It continues `march`, which was scrubbed."""
    Path("scrub.py").write_text(SCRUB)
    Path("log.csv").write_text(
        "id,created_at,body,said\n1,2026-03-02,Zqx a,x\n2,2026-04-02,Zqx b,y\n3,2026-05-02,Zqx,z\n"
    )
    evh("capture", "--capture", "march", "--query", "path=log.csv", "until=2026-04-01")
    evh("capture-scrub", "march", "--command", SCRUBBER)
    evh("dataset-from-capture", "march", "--dataset-id", "v1")
    return evh("capture", "--since-capture", "march", "--capture", "april", "--query", "until=2026-05-01")


def test_the_suggested_scrub_lets_a_continued_capture_be_used(evh, continued):
    evh(*shlex.split((continued.out + continued.err).partition("Next: evh ")[2]))
    evh("dataset-from-capture", "april", "--dataset-id", "v2")
    assert [file for file in Path("data").rglob("*.jsonl") if "Zqx" in file.read_text()] == []


@pytest.mark.parametrize(
    "words",
    [
        "dataset-from-capture april --dataset-id v2",
        "dataset-from-capture may --dataset-id v2",
        "arm-from-capture --dataset-id v1 --capture april --as live --field said",
    ],
)
def test_nothing_is_made_from_a_continued_capture_until_it_is_scrubbed(evh, continued, words):
    evh("capture", "--since-capture", "april", "--capture", "may")
    assert "not scrubbed yet" in evh(*words.split(), code=2).err
