"""Decoding, reading, pairing, rules, repair and projection. Nothing here does I/O, reads a clock or logs."""
