"""The company's skills. Each run leaves a line in the file that its `label` names."""

import asyncio
import json
from decimal import Decimal
from pathlib import Path

import jwt

from skillway import CallError, Context, SkillError, skill


def note(label, context, name):
    token = context.access_token
    claims = jwt.decode(token, options={"verify_signature": False}) if token else {}
    run = {"skill": name, "user": context.user, "acts_as": claims.get("sub")}
    with Path(f"{label}.runs").open("a") as runs:
        print(json.dumps(run), file=runs)
    return f"{name} for {context.user}"


def plain(name, default=1, **options):
    @skill(name=name, description=name, **({"version": "1.0.0", "confirm": False} | options))
    async def run(
        label: str, context: Context, amount: Decimal = Decimal(default), until: str = ""
    ) -> str:
        said = note(label, context, name)
        while until and not Path(until).exists():
            await asyncio.sleep(0.02)
        return said

    return run


skills = [
    plain("refund"),
    plain("refund_in_full", default=20_000),
    plain("refund_by_hand", confirm=True),
    plain("payment_charge"),
    plain("lookup", effect="read"),
    plain("crm_read", effect="read"),
    plain("crm_write"),
]
STEPS = dict.fromkeys(["refund", "payment_charge", "lookup", "crm_write"], "1")


@skill(version="1.0.0", confirm=False, depends_on=STEPS)
async def order(
    step: str, arguments: dict, context: Context, patient: bool = False, undo: bool = False
) -> dict:
    """Make one step. If `patient`, succeed whatever comes of it. With `undo`, it is an undo."""
    if undo:
        context.compensate(step, arguments)
        raise SkillError("Out of stock.")
    try:
        return {"data": await context.invoke(step, arguments)}
    except CallError as failed:
        if not patient:
            raise
        return {"error": failed.error.to_dict()}


@skill(version="1.0.0", confirm=False, depends_on={"order": "1"})
async def basket(arguments: dict, context: Context) -> dict:
    """Place one order, and succeed whatever comes of it."""
    try:
        return {"data": await context.invoke("order", arguments)}
    except CallError as failed:
        return {"error": failed.error.to_dict()}
