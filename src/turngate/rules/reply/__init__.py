"""Holds the rules on what the model answered."""
