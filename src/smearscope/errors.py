"""Errors whose message is meant for the user. Any other exception is a defect."""


class SmearscopeError(Exception):
    """Something stopped the job; the message says what."""


class InputError(SmearscopeError):
    """A file, setting or argument is wrong."""


class DeviceError(SmearscopeError):
    """The microscope did not do what it was told, or was told something unsafe."""
