"""`skillway chat`."""


def chat() -> None:
    raise NotImplementedError
