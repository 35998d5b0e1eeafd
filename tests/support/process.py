"""Runs code in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap


def run_python(code, **environment):
    """Return what the code prints. It must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
