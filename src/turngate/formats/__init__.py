"""The kinds of file that people bring."""
