"""Helpers for testing agents without a real model."""

from evh.testing.scripted import ManualClock, ScriptedModel, call, raw_call, say

__all__ = ["ManualClock", "ScriptedModel", "call", "raw_call", "say"]
