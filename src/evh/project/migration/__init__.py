"""Format 1 to format 2. Start with `upgrade`.

Nothing that format 1 stored is rewritten, since things link to each other by hash. Format 2 only adds what format 1
left to be guessed: each dataset's scorecard, and the record that it is hidden. A project's first write stores them.
Until then, as on a read-only disk, a reader gets the same scorecard from memory.

`format_1` reads the old files by their own frozen shapes. `scorers` and `labels` hold the rules by which the first
release chose what to measure; they are used for nothing else.
"""
