"""What a row's name tells of where it came from."""

import re

MATERIALS_PROJECT_ID = re.compile(r"(?:mp|mvc)-\w+")
COMPUTED_NAME = re.compile(
    r"(?<![A-Za-z0-9])(?:mp|mvc)-(?:[0-9]+|[a-z]{8})(?![A-Za-z])|(?i:poscar|contcar)"
)
"""In a structure file's name: it is the Materials Project's, or VASP's."""
