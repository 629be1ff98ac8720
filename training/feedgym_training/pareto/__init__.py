"""The Pareto frontier between a gain and a Gini, for rankers and baselines."""
