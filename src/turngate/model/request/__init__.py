"""Holds the view of a request, which is the same for every API, and the code that reads from it."""
