"""Large sparse positive semidefinite systems: elimination as far as it pays, and conjugate gradients for the rest."""
