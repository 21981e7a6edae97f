"""Parquet with a column of Spark ML vectors."""
