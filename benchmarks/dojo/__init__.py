"""The gate on AgentDojo (Debenedetti et al., 2024; MIT licence), whose tasks, tools and checks it runs unchanged."""
