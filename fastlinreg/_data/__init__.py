"""The input layer: from whatever users pass to rows that kernels can read, or to a clear refusal."""
