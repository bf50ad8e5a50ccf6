"""The contract rules, which hold for every provider."""
