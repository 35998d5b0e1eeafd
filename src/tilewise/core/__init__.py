"""What every layer shares: types, views, Problems, plans and errors."""

from tilewise.core.system import SYSTEM

STARTING_AFFINITY = SYSTEM.allowed_cores()
"""Under `OMP_PROC_BIND`, loading the extension binds this thread to one core."""
