"""LibSVM text, keyed or plain."""
