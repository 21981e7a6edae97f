"""Files on any filesystem: listing, byte ranges, compression, Parquet, and publishing output whole."""
