from .attacking import attack as attack
from .attacking import redteam as redteam
from .checking import check as check
from .incidents import case_from_trace as case_from_trace
