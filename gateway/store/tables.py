"""The tables as they are today. Times are Unix times."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    true,
)

metadata = MetaData()

identity = Table(
    "identity",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("mesh", Text, nullable=False),
    Column("signing_key", LargeBinary, nullable=False),
)
saved_routes = Table(
    "saved_routes",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("document", LargeBinary, nullable=False),
)
saved_skills = Table(
    "saved_skills",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("document", LargeBinary, nullable=False),
)
saved_contracts = Table(
    "saved_contracts",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("document", LargeBinary, nullable=False),
)
pins = Table(
    "pins",
    metadata,
    Column("session", Text, primary_key=True),
    Column("skill", Text, primary_key=True),
    Column("version", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("seen_at", Double, nullable=False, index=True),
)
session_context = Table(
    "session_context",
    metadata,
    Column("session", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("seen_at", Double, nullable=False, index=True),
)
idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("alive_until", Double, nullable=False),
    Column("result", LargeBinary),
    # The riskiest effect that may have started under the key.
    Column("effect", Text, nullable=False, server_default="write"),
)
approvals = Table(
    "approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", Double, nullable=False, index=True),
    Column("caller", Text, nullable=False),
    Column("skill", Text, nullable=False),
    Column("document", LargeBinary, nullable=False),
    # False for a workflow's step, until the workflow has succeeded.
    Column("answerable", Boolean, nullable=False, server_default=true()),
    Column("user", Text),
    # Who may approve it, each between line breaks. Null if it needs only its asker's yes.
    Column("approvers", Text),
    Column("repeat_key", Text, index=True, unique=True),
    Column("revision", Integer, nullable=False, server_default="0"),
    Column("approved", Boolean, nullable=False, server_default=false()),
    # Whether `approval.requested` is in the outbox.
    Column("announced", Boolean, nullable=False, server_default=false()),
    Column("job", Text),
)
ended_approvals = Table(
    "ended_approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("document", LargeBinary, nullable=False),
)
jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("caller", Text, nullable=False),
    # Empty if the caller named none.
    Column("user", Text, nullable=False),
    Column("skill", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("trace_id", Text, nullable=False),
    # The call of the workflow whose step this job is.
    Column("parent", Text),
    Column("state", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("changed_at", Double, nullable=False),
    Column("ended_at", Double, index=True),
    # The gateway that runs it. Null while it waits, also for a gateway.
    Column("gateway", Text),
    # It rises each time the job is woken. Each leg is one workflow in DBOS.
    Column("leg", Integer, nullable=False),
    # It rises each time a gateway takes the job up, and only the latest may write.
    Column("epoch", Integer, nullable=False),
    Column("writes", Integer, nullable=False),
    Column("wake_at", Double),
    Column("cancelled", Boolean, nullable=False),
    Column("wants_token_since", Double, index=True),
    Column("progress", LargeBinary),
    # That of its result's error.
    Column("code", Text),
    # What it waits for, or how it ended.
    Column("status", LargeBinary),
    Column("checkpoint", LargeBinary),
    Column("request", LargeBinary),
    Index("ix_jobs_gateway_wake_at", "gateway", "wake_at"),
    Index("ix_jobs_owner", "caller", "user", "state"),
)
job_steps = Table(
    "job_steps",
    metadata,
    Column("job", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("document", LargeBinary, nullable=False),
)
heartbeats = Table(
    "heartbeats",
    metadata,
    Column("gateway", Text, primary_key=True),
    Column("at", Double, nullable=False),
)
audit = Table(
    "audit",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("caller", Text, nullable=False),
    Column("skill", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("trace_id", Text, nullable=False, index=True),
    Column("user", Text),
    Column("version", Text),
    Column("details", Text, nullable=False),
    Index("ix_audit_skill_at", "skill", "at"),
)
chat_notes = Table(
    "chat_notes",
    metadata,
    Column("key", Text, primary_key=True),
    Column("expires_at", Double, nullable=False, index=True),
    Column("document", LargeBinary, nullable=False),
)
rollout_events = Table(
    "rollout_events",
    metadata,
    Column("rollout", Text, primary_key=True),
    Column("sequence", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False, index=True),
    Column("document", LargeBinary, nullable=False),
)
rollouts = Table(
    "rollouts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("sequence", Integer, nullable=False),
    Column("started_at", Double, nullable=False, index=True),
    Column("changed_at", Double, nullable=False),
    Column("document", LargeBinary, nullable=False),
)
scores = Table(
    "scores",
    metadata,
    Column("rollout", Text, primary_key=True),
    Column("call", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("skill", Text, nullable=False),
    Column("step", Integer, nullable=False),
    Column("canary", Boolean, nullable=False),
    # What counts once however many of its calls are scored: a user, a session or a trace.
    Column("unit", Text, nullable=False),
    Column("score", Double, nullable=False),
)
sent_back = Table(
    "sent_back",
    metadata,
    Column("rollout", Text, primary_key=True),
    Column("session", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    # Fingerprints, with spaces between.
    Column("failed_calls", Text, nullable=False),
)
# The ids of recent events, so that each is queued once however many gateways see it.
notifications = Table(
    "notifications",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
)
notify_targets = Table(
    "notify_targets",
    metadata,
    Column("key", Text, primary_key=True),
    Column("subscription", LargeBinary, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("lease", Text),
    # When the lease, or the wait after a failure, ends.
    Column("due_at", Double, nullable=False, server_default="0"),
    Column("failures", Integer, nullable=False, server_default="0"),
)
deliveries = Table(
    "deliveries",
    metadata,
    # SQLite numbers only an INTEGER key by itself.
    Column("sequence", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("target", Text, nullable=False),
    Column("notification", Text, nullable=False, index=True),
    Column("at", Double, nullable=False, index=True),
    Column("document", LargeBinary, nullable=False),
    Index("ix_deliveries_target_sequence", "target", "sequence"),
)
