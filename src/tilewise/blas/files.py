"""Where the C libraries and their headers are installed."""

from pathlib import Path

from tilewise.core import _native

HEADERS = Path(__file__).parent.with_name("include")
# In an editable install, what was built lies apart from the sources.
LIBRARIES = Path(_native.__file__).parent.with_name("lib")
HOOK = LIBRARIES / "libtilewise_hook.so"
