"""One episode: its builder, observations, public state, custom hooks and exported tables."""
