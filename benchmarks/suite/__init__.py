"""The asv suite. The first value of each parameter is a small case, which the tests run."""
