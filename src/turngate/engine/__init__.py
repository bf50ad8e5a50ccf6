"""Check, repair, project and decide: pure functions over a request, a rule set and a provider's profile."""
