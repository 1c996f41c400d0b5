"""The project's own files."""

import json
import os
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = ROOT / os.environ.get("BUILD", "build")
PROFILES = ROOT / "src/target/profiles"


def write_profile(path, chip, **changes):
    """Writes a built-in profile, a key to a line and with these changes, and returns `path`."""
    entries = tomllib.loads((PROFILES / f"{chip}.toml").read_text()) | changes
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in entries.items()))
    return path
