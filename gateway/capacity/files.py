"""Shares the process's open files among its listeners."""

import resource

# Each may hold headers and a buffer that no budget counts.
_MOST_CONNECTIONS = 4096


def most_connections(share_of_files: float) -> int:
    """The rest of the process's files are for skills, Consul and the store."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(int(files * share_of_files), _MOST_CONNECTIONS) if files > 0 else _MOST_CONNECTIONS
