"""vecpipe beside its peers. Run with `make bench`; docs/benchmarks.md has the method and the results."""
