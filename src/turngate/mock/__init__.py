"""The strict provider: a server that refuses what the checker refuses, and answers the rest."""
