"""Takes a session off a canary that keeps failing it.

Where a few sessions make all calls, no test can tell a bad canary from an unlucky session. So each
session's harm is bounded, and what happens once it is back on the stable version is the evidence.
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
            # They fail on both, so a later success would only show that the trouble has passed.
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
