"""TensorFlow graphs as input. Only this package imports TensorFlow, and only `--graph` imports it."""

import importlib.util
import os

from compiler.errors import UserError

if importlib.util.find_spec("tensorflow") is None:
    raise UserError("--graph needs TensorFlow; install it with `pip install 'hlofuzz[tensorflow]'`")
# It reads this as it loads. What goes wrong still arrives, as an exception.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
