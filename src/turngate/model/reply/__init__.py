"""Defines how a reply is framed, assembled and written, for every API."""
