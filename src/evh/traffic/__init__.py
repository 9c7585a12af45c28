"""Where the agent meets evaluation: the importer `journal` and the arm `agent`.

Both are entry points, so they load as a user's plugins do. Start with `journal_importer`.
"""
