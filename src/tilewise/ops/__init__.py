"""The public operations: they check their arguments, and state the work as a Problem."""
