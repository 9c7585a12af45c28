"""The ground that the rest stands on: the project folder, files, hashes and errors."""

from evh.project.errors import EvhError, Refused, Stopped
from evh.project.folder import Project

__all__ = ["EvhError", "Project", "Refused", "Stopped"]
