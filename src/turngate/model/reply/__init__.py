"""How a reply is framed, put together and written, whichever API it is in."""
