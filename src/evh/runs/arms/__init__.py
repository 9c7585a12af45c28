"""The kinds of arm that are asked: a Python function, a model and a judge. The agent's is in `evh.traffic`.

Start with `base`, which says what an arm is to the runner.
"""
