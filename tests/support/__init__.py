"""Exact answers and problem makers that the tests share."""
