"""Jobs that span several of captures, datasets, labels and runs.

Start with `evaluate`, which goes from a table to a sheet. `label_sheets` and `import_labels` take rows to people and
back, `exporting` writes the copy that a deployment serves, and `validate` checks a whole project.
"""
