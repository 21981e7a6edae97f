"""Where a dataset's rows go."""
