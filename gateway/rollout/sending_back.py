"""Takes a session off a canary that keeps failing it.

When a few sessions make all calls, no test can tell a bad canary from an unlucky session. So a
session goes back to the stable version after a few bad calls in a row. If the same calls then
succeed there, that counts against the canary.
"""

import hashlib
from collections import Counter

from skillway.contracts.route import Route
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.store.sent_back import SentBack
from skillway.gateway.telemetry.signals import outcome_of

_BAD_IN_A_ROW = 3


def follow_session(
    sent_back: SentBack, route: Route, record: CallRecord, events: Counter[str]
) -> None:
    plan, rollout = record.plan, route.rollout
    if not (plan and rollout and plan.draw.in_session and plan.draw.unit) or plan.draw.named:
        return
    key = route.rollout_id, plan.draw.unit
    on_stable = record.result.error is None and record.result.version == rollout.stable
    if plan.draw.sent_back:
        if (fingerprint := _fingerprint(record)) in sent_back.failed_calls(key):
            events["failed_only_on_canary"] += on_stable
            # The call fails on both versions, so a later success would only show that an outage has
            # ended.
            if record.ran and not on_stable:
                sent_back.forget_call(key, fingerprint)
    elif plan.contract.version == rollout.canary and (outcome := outcome_of(rollout, record)):
        streak = sent_back.streaks.pop(key, ())
        if outcome.bad:
            streak = (*streak, (_fingerprint(record), on_stable))
        if len(streak) >= _BAD_IN_A_ROW:
            sent_back.add(key, [fingerprint for fingerprint, _ in streak])
            events["sent_back"] += 1
            # A read that fails on the canary has been tried on the stable version already.
            events["failed_only_on_canary"] += any(rescued for _, rescued in streak)
        elif outcome.bad:
            sent_back.streaks[key] = streak


def _fingerprint(record: CallRecord) -> str:
    call = record.call
    text = f"{call.requester.session_key} {call.skill} {call.arguments_json}"
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=12).hexdigest()
