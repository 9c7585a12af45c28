from .ci.check import check as check
from .red_team.attack import attack as attack
from .red_team.attack import redteam as redteam
from .red_team.case_from_trace import case_from_trace as case_from_trace
