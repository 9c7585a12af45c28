"""The kinds of arm: a Python function, a model, an agent, or what production already answered."""
