"""A dataset's rows in memory, and statistics of them."""
