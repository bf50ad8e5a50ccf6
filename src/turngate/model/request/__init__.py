"""The view of a request that is the same for every API, and what can be read from it."""
