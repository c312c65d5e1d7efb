"""Fixed effects: projecting them out of [X y], so that the usual solvers fit what is left."""
