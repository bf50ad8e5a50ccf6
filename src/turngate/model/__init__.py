"""Holds what every other package shares: JSON, the view of a request, pairing, findings, rules and edits.

It does no I/O.
"""
