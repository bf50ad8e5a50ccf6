"""Checks, repairs, projects and decides. These are pure functions of a request, the rules and a profile."""
