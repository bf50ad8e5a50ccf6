"""Rules of the operator's own: how one is declared, what it sees of a request, and how its file is loaded."""
