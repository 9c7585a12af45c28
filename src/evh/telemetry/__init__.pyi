from .handle import Spend as Spend
from .handle import Telemetry as Telemetry
from .llm import InstrumentedLLM as InstrumentedLLM
from .processor import RedactingSpanProcessor as RedactingSpanProcessor
