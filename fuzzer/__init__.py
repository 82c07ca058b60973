"""The hunt: generate, check, confirm, reduce, blame, group, store."""

import os
import sys

VERSION = "0.2.0"

# A wheel keeps `api`, `compiler` and `migrations` in here, out of the way of users' own packages.
_PACKAGES = os.path.join(os.path.dirname(__file__), "_packages")
if os.path.isdir(_PACKAGES):
    sys.path.insert(0, _PACKAGES)
