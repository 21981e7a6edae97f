"""Spark object files: Hadoop SequenceFiles of serialized Java arrays."""

MAGIC = b"SEQ"
