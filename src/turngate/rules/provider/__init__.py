"""Holds the rules on what some providers refuse, where they hold on more than one API."""
