"""Holds the contract rules, which hold for every provider."""
