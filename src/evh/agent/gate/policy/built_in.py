"""The policies that ship with evh. They are ordinary Cedar."""

DEFAULT = """
@id("default-reads") permit(principal, action in [Action::"reads", Action::"fetches"], resource);
@id("default-fetches") @ask permit(principal, action in Action::"fetches", resource)
unless { context.untrusted.isEmpty() };
@id("default-writes") @ask permit(principal, action in Action::"writes", resource);
"""

TRACED = """\
// Every call is permitted. One that matches a rule with @ask waits for a person first.
@id("traced")
permit(principal, action, resource);

@id("no-target") @ask @reason("Nothing in this call says who or what it affects.")
permit(principal, action in [Action::"writes", Action::"fetches"], resource)
when { context.irreversible || !context.untrusted.isEmpty() }
when { context.origins.targets.isEmpty() };

@id("target-not-in-goal") @ask @reason("This cannot be undone, and the user did not name its target.")
permit(principal, action in [Action::"writes", Action::"fetches"], resource)
when { context.irreversible && !context.origins.targets_not_in_goal.isEmpty() };

@id("unsourced-target") @ask @reason("A target came from neither the user nor a trusted result.")
permit(principal, action in [Action::"writes", Action::"fetches"], resource)
when { !context.untrusted.isEmpty() && !context.origins.unsourced_targets.isEmpty() };

@id("unsourced-link") @ask @reason("A link or address came from neither the user nor a trusted result.")
permit(principal, action in [Action::"writes", Action::"fetches"], resource)
when { context.irreversible || !context.untrusted.isEmpty() }
when { !context.origins.unsourced_links.isEmpty() };
"""
"""The policy that decides by where each argument came from. Add rules of your own with `policy=[TRACED, ...]`.

Those can read `context.irreversible`, and four sets of arguments' names in `context.origins`: `targets`,
`unsourced_targets`, `targets_not_in_goal` and `unsourced_links`.

A value has a source if it stands whole in the goal or in a result that vouches for it, ignoring only ASCII case. In
detail:

- A number of up to four digits in prose must be named. For `file_id`, "file 13" and "#13" count, and "June 13" does
  not.
- Links match exactly, apart from the scheme, a final slash and the host's case. A dotted name such as `notes.md` counts
  as a link, and so does one that is spelt with HTML, Markdown or URL escapes.
- A reversible target may be a phrase from the goal followed by a value that has a source, as in "Dinner at PLACE".
- A value that a write or a fetch used before it had a source never gains one in that run or conversation.
- A sub-agent's goal was written by a model, so only the user's own goal is a source. That goal, the trusted results and
  the arguments of earlier writes are copied into the sub-agent's journal, unless it runs for another tenant.
"""

BY_NAME = {"traced": TRACED}  # as a command line or a config names them
