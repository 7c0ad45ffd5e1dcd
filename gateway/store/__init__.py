"""The SQL store: sessions, approvals, idempotency records and the audit log."""
