"""The ground that the rest stands on: the project folder, its stored files, hashes and errors.

Start with `folder`, which finds a project and adds to it atomically, then `manifests`, which says what every stored
thing has in common. `files`, `columns` and `versions` are the ways to store; `text` and `yaml_files` read users' files.
"""

from evh.project.errors import EvhError, Refused, Stopped
from evh.project.files import StrPath
from evh.project.folder import Project, ProjectLike

__all__ = ["EvhError", "Project", "ProjectLike", "Refused", "Stopped", "StrPath"]
