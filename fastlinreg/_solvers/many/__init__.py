"""Many small problems at once: stacks, groups and rolling windows."""
