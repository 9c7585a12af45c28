"""The next version of the triage bot. It stands for your own system."""


def call(item, params):
    return "dismiss" if "pills" in item.body else "file"
