"""Why a network's field could not be found."""

from rfseg.errors import RfsegError


class FieldError(RfsegError):
    """The network uses an operation whose field is not known, or cannot take the shape."""
