from .captures import capture as capture
from .datasets import dataset_from_capture as dataset_from_capture
from .labels.from_capture import label_from_capture as label_from_capture
from .project import EvhError as EvhError
from .project import Project as Project
from .project import Refused as Refused
from .project import Stopped as Stopped
from .runs import arm_from_capture as arm_from_capture
from .runs import run_arm as run_arm
from .views import Selection as Selection
from .views import Sheet as Sheet
from .views import open_sheet as open_sheet
from .workflows.evaluate import evaluate as evaluate
from .workflows.evaluate.awaiting import evaluate_async as evaluate_async
from .workflows.validate import validate as validate

__version__: str
