"""Bayesian ridge: the evidence and its peaks, and the posterior."""
