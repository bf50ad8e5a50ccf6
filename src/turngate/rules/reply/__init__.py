"""The rules on what the model answered."""
