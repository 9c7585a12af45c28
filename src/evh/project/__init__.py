"""The ground that the rest stands on: the project folder, files, hashes and errors."""

from evh.project.errors import EvhError, Refused, Stopped
from evh.project.files import StrPath
from evh.project.folder import Project, ProjectLike

__all__ = ["EvhError", "Project", "ProjectLike", "Refused", "Stopped", "StrPath"]
