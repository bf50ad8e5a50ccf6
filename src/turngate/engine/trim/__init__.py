"""Shortens a request that is too large. This is the one place where a tool's result may be lost.

`planning` chooses a `Cut`, and `cut` makes it. `overflow` drives them by a provider's error, and `offline` by a limit.
"""
