@id("reads")
permit(principal, action in Action::"reads", resource);

@id("small-refunds")
permit(principal, action == Action::"refund", resource) when { context.args.cents <= 5000 };
