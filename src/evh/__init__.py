"""Gate, record and evaluate LLM systems in production."""

__version__ = "0.1.0"
