"""What providers refuse, as one TOML file for each, and the catalogue that joins those files with the rules.

docs/plugins.md describes the files.
"""

from turngate.providers.catalogue import Catalogue
from turngate.providers.files import GENERIC, Provider
from turngate.providers.profile import Entry, Profile

__all__ = ["GENERIC", "Catalogue", "Entry", "Profile", "Provider"]
