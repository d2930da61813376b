"""The error of the durable back end."""


class DurableError(RuntimeError):
    """The database cannot be used, or a stored run cannot be taken up. The message names the cause and the fix."""


DurableError.__module__ = "nbsaga.durable"
