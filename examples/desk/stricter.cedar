@id("reads")
permit(principal, action in Action::"reads", resource);

@id("small-refunds")
permit(principal, action == Action::"refund", resource) when { context.args.cents <= 5000 };

@id("daily-cap")
forbid(principal, action, resource) when { context.totals.refunded.day > 40000 };

@id("no-writes-after-mail")
forbid(principal, action in Action::"writes", resource) unless { context.untrusted.isEmpty() };
