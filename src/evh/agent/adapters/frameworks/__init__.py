"""What the adapters of agent frameworks share.

Start with `gateway`. `calls` puts one of a framework's calls through a session, and `simulation` tries its agent on a
recorded run.
"""
