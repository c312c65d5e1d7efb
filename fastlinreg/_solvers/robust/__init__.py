"""Regression that outliers in y cannot drag far."""
