"""Running passes over rows, and driving the decision to a solution."""
