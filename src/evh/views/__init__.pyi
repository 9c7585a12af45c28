from .shapes import Selection as Selection
from .shapes import Sheet as Sheet
from .shapes import Subject as Subject
from .sheet import Inspector as Inspector
from .sheet import open_sheet as open_sheet
