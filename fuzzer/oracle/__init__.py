"""Which results are allowed. Every file here is imported, which registers its rules. See docs/oracle.md."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)
