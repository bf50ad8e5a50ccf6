"""The interface that each package in `apis` implements."""
