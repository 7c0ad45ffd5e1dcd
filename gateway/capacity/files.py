"""Shares the process's open files among its listeners."""

import resource

# Each connection may hold headers and a buffer that no budget counts.
_MOST_CONNECTIONS = 4096


def most_connections(share_of_files: float) -> int:
    """How many connections a listener may accept, given its share of the open-file limit."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(int(files * share_of_files), _MOST_CONNECTIONS) if files > 0 else _MOST_CONNECTIONS
