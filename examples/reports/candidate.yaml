provider: python
adapter: candidate.py
