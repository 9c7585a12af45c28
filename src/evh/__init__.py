"""Gate, record and evaluate LLM systems in production.

Each name is loaded on first use, so that a command imports only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evh.captures import capture as capture
    from evh.datasets import dataset_from_capture as dataset_from_capture
    from evh.labels.from_capture import label_from_capture as label_from_capture
    from evh.project import EvhError as EvhError
    from evh.project import Project as Project
    from evh.project import Refused as Refused
    from evh.project import Stopped as Stopped
    from evh.runs import arm_from_capture as arm_from_capture
    from evh.runs import run_arm as run_arm
    from evh.views import Selection as Selection
    from evh.views import open_sheet as open_sheet
    from evh.workflows.evaluating import evaluate as evaluate
    from evh.workflows.validating import validate as validate

__version__ = "0.1.0"

_HOMES = {
    "evaluate": "workflows.evaluating",
    "capture": "captures",
    "dataset_from_capture": "datasets",
    "label_from_capture": "labels.from_capture",
    "arm_from_capture": "runs",
    "run_arm": "runs",
    "open_sheet": "views",
    "Selection": "views",
    "validate": "workflows.validating",
    **dict.fromkeys(("Project", "EvhError", "Refused", "Stopped"), "project"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evh' has no attribute {name!r}")
    return getattr(import_module(f"evh.{_HOMES[name]}"), name)
