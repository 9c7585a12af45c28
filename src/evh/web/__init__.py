"""The pages: written as files by `web.site`, and served live by `web.server`."""
