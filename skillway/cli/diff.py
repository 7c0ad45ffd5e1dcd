"""`skillway diff`."""


def diff() -> None:
    raise NotImplementedError
