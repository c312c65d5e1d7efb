"""What a least-squares fit says about its uncertainty: covariances, tests, intervals and tables."""
