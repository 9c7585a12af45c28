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
"""The policy that decides by where each argument came from. Add rules of your own with `policy=[TRACED, ...]`."""

BY_NAME = {"traced": TRACED}  # as a command line or a config names them
