"""What the library raises and warns about."""


class InputError(ValueError):
    """Data or options that cannot be used. The message names the row, column or option at fault."""


class TooLargeError(InputError):
    """A job that cannot fit in the memory budget, however it is batched."""


class JaxlassoWarning(UserWarning):
    """A result that needs the user's attention, such as a choice among fits that missed their tolerance."""
