"""Synthetic projects of an agent's owner: a journal, a dataset captured from it, and one of other texts."""

import json
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from runpy import run_path

from benchmarks.measure import evh
from benchmarks.surface.projects import Facts, Records

TENANT = "bench"
READ_RULE = 'permit(principal, action == Action::"read%d", resource) when { context.args.a0 >= 0 };\n'
WRITE_RULES = """\
permit(principal, action == Action::"refund", resource) when { context.args.cents > 0 };
@id("large") @ask permit(principal, action == Action::"refund", resource) when { context.args.cents > 50000 };
"""
STRICTER = 'forbid(principal, action == Action::"refund", resource) when { context.args.cents > 102 };\n'


@dataclass(frozen=True)
class Journal:
    """A shape of journal. Its size is the number of whatever `unit` names."""

    usual: int
    unit: str
    runs: int = 10  # One in ten waits for approval, and one in ten has an unknown outcome.
    reads: int = 2  # in a run
    characters: int = 400  # in a read's result
    tools: int = 3  # that read, each with a rule of its own
    arguments: int = 2  # of each

    def build(self, root: Path, size: int) -> Facts:
        shape = replace(self, **{self.unit: size})
        policy = "".join(READ_RULE % number for number in range(shape.tools)) + WRITE_RULES
        files = {
            "evh.toml": 'store = "journal.db"\n',
            "desk.json": json.dumps(asdict(shape)),
            "desk.cedar": policy,
            "new.cedar": policy + STRICTER,
            "desk.yaml": "provider: agent\nagent: desk.py:agent\n",
        }
        for name, text in files.items():
            (root / name).write_text(text)
        agent = run_path(shutil.copy(Path(__file__).with_name("desk.py"), root))["agent"]
        with agent.store as store:
            store.query("PRAGMA synchronous = OFF")  # This only makes the input; nothing here is timed.
            runs = (agent.run_sync(f"Settle case {number}", tenant=TENANT) for number in range(shape.runs))
            last = {run.status: run for run in runs}
        evh(root, "capture --importer journal --capture month")
        evh(root, "dataset-from-capture month --dataset-id month")
        evh(root, "arm-from-capture --dataset-id month --as production --field output")
        Records(0).freeze(root, "v1", shape.runs)
        return {
            "trace": last["finished"].trace_id,
            "unknown": last["unknown"].trace_id,
            "waiting": last["waiting"].trace_id,
            "approval": last["waiting"].approval,
            "alerts": str(max(shape.runs // 20, 20)),
        }
