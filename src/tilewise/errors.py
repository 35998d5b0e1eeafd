"""The one exception that Python and NumPy have no class for."""


class DeviceError(RuntimeError):
    """A device is missing, or failed."""

    __module__ = "tilewise"
