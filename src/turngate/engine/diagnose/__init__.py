"""Finds the cause of a refusal by sending parts of the request to the provider. `search.Diagnosis` is the way in."""
