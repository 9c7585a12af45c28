@id("reads")
permit(principal, action in Action::"reads", resource);

@id("issues")
permit(principal, action == Action::"file_issue", resource)
when { context.totals.issues.day <= 20 };

@id("short-silences")
permit(principal, action == Action::"silence", resource)
when { context.args.hours > 0 && context.args.hours <= 2 };

@id("outsiders-target") @reason("An outsider chose the target.")
forbid(principal, action in Action::"writes", resource)
unless { context.origins.unsourced_targets.isEmpty() };
