"""Running work and users' code: local processes, Dask, and plugins.

Start with `executor`, which maps a function over jobs, and `plugins`, which loads a user's file.
"""
