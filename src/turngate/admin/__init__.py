"""The page, its JSON API and the metrics, on a listener of their own."""
