"""Gate, record and evaluate LLM systems in production."""

from typing import TYPE_CHECKING

from evh.lazy import exports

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
    "workflows.evaluating": ["evaluate"],
    "captures": ["capture"],
    "datasets": ["dataset_from_capture"],
    "labels.from_capture": ["label_from_capture"],
    "runs": ["arm_from_capture", "run_arm"],
    "views": ["open_sheet", "Selection"],
    "workflows.validating": ["validate"],
    "project": ["Project", "EvhError", "Refused", "Stopped"],
}
__all__ = [name for names in _HOMES.values() for name in names]
__getattr__ = exports(__name__, _HOMES)
