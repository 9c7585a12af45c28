from pathlib import Path

from evh.project import Project
from evh.views.deployment import deployment
from evh.views.public import open_catalog


def test_the_overview_checks_productions_capture_and_a_trace_opens_by_its_short_id(evh_process):
    evh_process("demo", "d", "--alerts", 8)
    found = deployment(Project(Path("d").absolute()))
    assert (found.capture, found.unchecked, found.passed) == ("october", None, True)  # The tracker's is newer.

    trace_id = evh_process("traces", "--project", "d", "--json").json["runs"][0]["trace_id"]
    evh_process("export", "--project", "d", "--out", "copy")
    for catalog in map(open_catalog, ("d", "copy")):
        assert catalog.trace(trace_id[:12]) == catalog.trace(trace_id)
