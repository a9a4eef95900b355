"""The graph of changes: what can be changed in a state, what that does, and search over it."""
