"""Defines how a fix changes a request, and holds the fixes that several rules share."""
