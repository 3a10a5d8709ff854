"""Errors whose message is meant for the user. Any other exception is a defect."""


class SmearscopeError(Exception):
    """Something stopped the job; the message says what."""


class InputError(SmearscopeError):
    """A file, setting or argument is wrong."""


class DeviceError(SmearscopeError):
    """The microscope did not do what it was told, or was told something unsafe."""


class RefusedError(SmearscopeError):
    """The request is well formed, and does not fit the state of things."""


class NotFoundError(InputError):
    pass


class ForbiddenError(SmearscopeError):
    """This person may not do that."""
