"""Defines the interface that each package in `apis` implements."""
