"""The pages: written as files by `site`, and served live by `server`.

Start at `pages`, which lists each page with its data. `url_state` reads addresses, and `rendering` fills `templates/`.
"""
