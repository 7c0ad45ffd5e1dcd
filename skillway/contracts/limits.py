"""How much a gateway accepts. The `limits` section of its config file changes these."""

from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB

# The ceiling of any gRPC message between gateway and skill, and so of the settings below.
MESSAGE_BYTES = 64 * MIB
CONTRACT_BYTES = 256 * KIB
# The longest session id, user id or idempotency key.
LABEL_CHARACTERS = 256
# How long after its deadline a workflow may go on undoing its steps.
COMPENSATION_SECONDS = 30
# The part of that time spent waiting for steps in flight, so that none is undone before it ends.
LATE_STEP_SECONDS = COMPENSATION_SECONDS / 2
LONGEST_TIMEOUT_SECONDS = 24 * 3600
# How long a job is kept after its end, and how long a process holds an outcome for its gateway.
JOB_KEPT_SECONDS = 7 * 24 * 3600
# The most JSON values in one request. Each takes time and memory to parse, however short it is.
REQUEST_VALUES = 600_000
# All of a request's headers. A token that lists 200 groups takes about 12 KiB.
HEADER_BYTES = 64 * KIB
# How long a client may take to begin a request, send its headers or body, or read more of a reply.
STALL_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits that a gateway's config file can change."""

    arguments_bytes: int = MIB
    arguments_depth: int = 64
    result_bytes: int = 4 * MIB
    request_bytes: int = 16 * MIB
    tool_calls: int = 128
    calls_in_flight: int = 1024
    bytes_in_flight: int = 192 * MIB
    # Unfinished jobs and running jobs, for each caller with a key and each signed-in user.
    jobs: int = 10_000
    running_jobs: int = 1000
