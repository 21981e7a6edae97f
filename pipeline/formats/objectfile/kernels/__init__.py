"""The compiled readers of Hadoop's framing and of Java's serialization."""
