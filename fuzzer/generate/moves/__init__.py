"""The ways to build on a value. Every file here is imported, which registers its moves."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)
