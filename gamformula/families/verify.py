"""To be written."""


def check_derivatives() -> None:
    """To be written."""
