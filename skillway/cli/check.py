"""`skillway check`."""


def check() -> None:
    raise NotImplementedError
