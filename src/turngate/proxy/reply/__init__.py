"""A reply on its way back to the caller."""
