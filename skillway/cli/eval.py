"""`skillway eval`."""


def evaluate() -> None:
    raise NotImplementedError
