from .llm import InstrumentedLLM as InstrumentedLLM
from .processor import RedactingSpanProcessor as RedactingSpanProcessor
from .tracing import Spend as Spend
from .tracing import Telemetry as Telemetry
