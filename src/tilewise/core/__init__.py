"""What every layer shares: types, views, Problems, plans and errors."""

import os

STARTING_AFFINITY = os.sched_getaffinity(0)
"""Under `OMP_PROC_BIND`, loading the extension binds this thread to one core."""
