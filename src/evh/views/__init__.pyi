from .python_sheet import Sheet as Sheet
from .sheet import Inspector as Inspector
from .sheet import open_sheet as open_sheet
from .sheet_data import Selection as Selection
from .sheet_data import Subject as Subject
