"""The compiled parser and writer."""
