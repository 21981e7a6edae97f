"""What can be done to rows between a source and a sink."""
