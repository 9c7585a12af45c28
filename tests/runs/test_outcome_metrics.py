"""Metric plugins, from a wheel that pip really installs."""

import os
import subprocess
import sys
import zipfile

import pytest

from support.runs import answering, config, tickets

MODULE = """
class MissedBugs:
    name, direction = "missed bugs", "lower"

    def measure(self, run):
        print("measuring")
        return sum(each.accepts == ("bug",) and not each.right for each in run.results)

class Crashes(MissedBugs):
    name = "crashes"

    def measure(self, run):
        run.results[0].fields.clear()
        raise KeyError("canary")

class Writes(MissedBugs):
    name = "writes"

    def measure(self, run):
        run.results[0].score = 1

class Infinite(MissedBugs):
    name = "infinite"

    def measure(self, run):
        return float("nan")

class Teams:
    name, direction = "teams", "higher"

    def measure(self, run):
        return len({each.fields["team"] for each in run.results})

teams = Teams()
"""
POINTS = {"a": "shop:Crashes", "b": "shop:MissedBugs", "c": "shop:Writes", "d": "shop:Infinite", "e": "shop:teams"}
POINTS |= {"exits": "shop_exits:Metric", "lacks": "shop_lacks:Metric"}
FILES = {
    "shop.py": MODULE,
    "shop_exits.py": "raise SystemExit('canary')",
    "shop_lacks.py": "import canary",
    "shop-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: shop\nVersion: 1\n",
    "shop-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "shop-1.dist-info/entry_points.txt": "[evh.outcome_metrics]\n" + "".join(f"{k} = {v}\n" for k, v in POINTS.items()),
    "shop-1.dist-info/RECORD": "",
}


@pytest.fixture
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    with zipfile.ZipFile(folder / "shop-1-py3-none-any.whl", "w") as wheel:
        for name, text in FILES.items():
            wheel.writestr(name, text)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--disable-pip-version-check"]
    subprocess.run([*pip, "--target", folder / "site", wheel.filename], check=True)
    return os.environ | {"PYTHONPATH": str(folder / "site")}


def test_a_broken_metric_shows_its_errors_type_alone_and_the_rest_go_on(evh, evh_process, installed):
    tickets(evh, 6, "--field", "team", team=lambda n: n % 3)
    config("code", adapter=answering("'noise'"))
    ran = evh_process("run", "--config", "code", "--json", env=installed).json["metrics"]
    assert [tuple(each.values()) for each in ran] == [
        ("crashes", False, None, "KeyError"),
        ("missed bugs", False, 3, None),
        ("writes", False, None, "AttributeError"),
        ("infinite", False, None, "ValueError"),
        ("teams", True, 3, None),
        ("exits", True, None, "SystemExit"),
        ("lacks", True, None, "ModuleNotFoundError"),
    ]
    assert evh_process("inspect", "--json", env=installed).json["runs"][1]["metrics"] == ran
    shown = evh_process("inspect", "--where", "team:0", env=installed)
    assert all(line in shown.out for line in ("missed bugs: 1.000, lower is better", "crashes: failed (KeyError)"))
    assert "canary" not in shown.out + shown.err
