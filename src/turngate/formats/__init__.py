"""The kinds of file that people bring. `files.read` is the way in, and `reader.Form` what each reader offers."""
