"""The names that `kernel=` takes."""


def check_kernel(kernel: str) -> str:
    """Refuse a name that no operation has on any device."""
    raise ValueError(f"there is no kernel named {kernel!r}")
