"""Policy comparisons: A/B tests, global treatment effects and heterogeneous treatment effects."""
