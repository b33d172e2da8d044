"""The one exception that a user can fix."""


class UserError(Exception):
    """A mistake in a file, flag or setting. The message names the cause and the remedy."""
