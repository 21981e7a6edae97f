"""Where a grid comes from. Each source gives a `Grid`, whose partitions give blocks."""
