"""Defines the errors whose message is meant for the user. Any other exception is a defect."""


class SmearscopeError(Exception):
    """Something stopped the job; the message says what."""


class InputError(SmearscopeError):
    """A file, setting or argument is wrong."""


class FocusDirectionError(InputError):
    """The focus drive says that it runs the other way than the rig file does."""


class DeviceError(SmearscopeError):
    """The microscope did not do what it was told, or was told something unsafe."""


class StorageError(SmearscopeError):
    """The disk or the database could not be read or written."""


class LostArchiveError(SmearscopeError):
    """A data folder's archive is missing, empty or damaged, or has been replaced by another."""


class RefusedError(SmearscopeError):
    """The request is well formed, but cannot be carried out in the present state."""


class QuestionError(RefusedError):
    """The request could mean two things, and must be made again with the choice."""

    def __init__(self, message: str, topic: str) -> None:
        super().__init__(message)
        self.topic = topic


class NotFoundError(InputError):
    """The record that was asked for does not exist."""


class ForbiddenError(SmearscopeError):
    """This person may not do that."""
