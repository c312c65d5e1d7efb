"""Least squares and ridge whose slopes have bounds, or a given sum."""
