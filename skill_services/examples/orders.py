"""A workflow that survives a crash, waits for a manager, and undoes itself if a step fails.

The shop is a sample. Every user starts with a wallet of 100 dollars of play money.
"""

import csv
import io
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from skillway import Context, SkillError, skill
from skillway.skill_services.examples._storage import Database, owner

Item = Literal["pen", "notebook", "keyboard", "laptop"]
Quantity = Annotated[int, Field(ge=1, le=1000)]

_PRICES_USD = {"pen": 2, "notebook": 5, "keyboard": 60, "laptop": 1200}
_WALLET_USD = 100
_APPROVED_ABOVE_USD = 75
_MOST_LISTED = 100
_SCHEMA = (
    """CREATE TABLE orders (
        owner TEXT, order_id TEXT, item TEXT, quantity INTEGER, total_usd INTEGER, status TEXT,
        PRIMARY KEY (owner, order_id)
    )""",
)
_SELECT = "SELECT order_id, item, quantity, total_usd, status FROM orders WHERE owner = ?"


@dataclass(frozen=True)
class Order:
    order_id: str
    item: Item
    quantity: int
    total_usd: int
    status: Literal["unpaid", "paid", "cancelled"]


@dataclass(frozen=True)
class Account:
    orders: list[Order]
    wallet_usd: int


@asynccontextmanager
async def lifespan() -> AsyncIterator[Database]:
    yield Database("orders", _SCHEMA)


@skill(
    version="1.1.0",
    effect="write",
    durable=True,
    depends_on=dict.fromkeys(
        ("order_create", "payment_charge", "order_approve", "payment_refund", "order_cancel"), "1"
    ),
    keywords=["order", "buy", "purchase", "下单", "购买", "订购"],
    examples=[{"item": "notebook", "quantity": 2}],
)
async def order_place(item: Item, context: Context, quantity: Quantity = 1) -> Order:
    """Order an item from the sample shop, and pay from the user's wallet of play money."""
    # Unlike a random id, this is the same when the skill runs again.
    order = {"order_id": f"o-{str(context.job_id)[-12:]}"}
    # Register the undo first, since the order may exist even if order_create's answer is lost.
    context.compensate("order_cancel", order)
    await context.invoke("order_create", order | {"item": item, "quantity": quantity})
    paid = Order(**await context.invoke("payment_charge", order))
    context.compensate("payment_refund", order)
    if paid.total_usd > _APPROVED_ABOVE_USD:
        await context.invoke("order_approve", order | {"total_usd": paid.total_usd})
    return paid


@skill(
    version="1.0.0",
    effect="read",
    timeout=600,
    keywords=["export", "csv", "导出"],
    examples=[{}],
)
def order_export(context: Context, pause_seconds: Annotated[float, Field(ge=0, le=120)] = 1) -> str:
    """All of the user's orders in the sample shop, as CSV.

    Args:
        pause_seconds: A wait before each kind of item, which stands for a slow archive.
    """
    whose, text = owner(context.caller, context.user), io.StringIO()
    rows = csv.writer(text)
    rows.writerow(Order.__annotations__)
    for done, item in enumerate(_PRICES_USD):
        context.progress(f"Exporting each {item}", done, len(_PRICES_USD))
        time.sleep(pause_seconds)
        with context.state.transaction() as shop:
            rows.writerows(shop.execute(f"{_SELECT} AND item = ? ORDER BY rowid", (whose, item)))
    context.progress("Exported", len(_PRICES_USD), len(_PRICES_USD))
    return text.getvalue()


@skill(
    version="1.0.0",
    effect="read",
    keywords=["orders", "wallet", "balance", "订单", "余额"],
    examples=[{}],
)
def order_list(context: Context) -> Account:
    """The user's latest 100 orders in the sample shop, and what is left in the wallet."""
    whose = owner(context.caller, context.user)
    with context.state.transaction() as shop:
        rows = shop.execute(f"{_SELECT} ORDER BY rowid DESC LIMIT {_MOST_LISTED}", (whose,))
        return Account([Order(*row) for row in rows], _wallet_usd(shop, whose))


# These steps are internal: no model is offered them, and confirming order_place covers them.
@skill(version="1.0.0", effect="idempotent", confirm=False, tags=["internal"])
def order_create(order_id: str, item: Item, quantity: Quantity, context: Context) -> Order:
    """Record an unpaid order under an id that the caller chose."""
    whose = owner(context.caller, context.user)
    with context.state.transaction() as shop:
        row = (whose, order_id, item, quantity, _PRICES_USD[item] * quantity)
        shop.execute("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?, ?, 'unpaid')", row)
        return _order(shop, whose, order_id)


@skill(version="1.0.0", effect="idempotent", confirm=False, tags=["internal"])
def payment_charge(order_id: str, context: Context) -> Order:
    """Pay for an order from the user's wallet. An order is never charged twice."""
    whose = owner(context.caller, context.user)
    with context.state.transaction() as shop:
        order, wallet = _order(shop, whose, order_id), _wallet_usd(shop, whose)
        if order.status == "cancelled":
            raise SkillError("The order was cancelled.")
        if order.status == "unpaid" and order.total_usd > wallet:
            raise SkillError(f"The order costs ${order.total_usd}; the wallet holds ${wallet}.")
        _set_status(shop, whose, order_id, "paid")
        return _order(shop, whose, order_id)


@skill(version="1.0.0", effect="idempotent", confirm=False, tags=["internal"])
def payment_refund(order_id: str, context: Context) -> None:
    """Return an order's payment to the wallet, if it is paid."""
    whose = owner(context.caller, context.user)
    with context.state.transaction() as shop:
        if _order(shop, whose, order_id).status == "paid":
            _set_status(shop, whose, order_id, "unpaid")


# `confirm` holds this step for approval. A rule in the gateway's config can require a manager.
@skill(version="1.0.0", effect="read", confirm=True, tags=["internal"])
def order_approve(order_id: str, total_usd: int) -> None:
    """Let a large order stand. It does nothing itself: the yes that it waits for is the point."""


@skill(version="1.0.0", effect="idempotent", confirm=False, tags=["internal"])
def order_cancel(order_id: str, context: Context) -> None:
    """Cancel an order, if it exists, and return any payment to the wallet."""
    with context.state.transaction() as shop:
        _set_status(shop, owner(context.caller, context.user), order_id, "cancelled")


def _order(shop: sqlite3.Connection, whose: str, order_id: str) -> Order:
    for row in shop.execute(f"{_SELECT} AND order_id = ?", (whose, order_id)):
        return Order(*row)
    raise SkillError("No order has that order_id.")


def _set_status(shop: sqlite3.Connection, whose: str, order_id: str, status: str) -> None:
    query = "UPDATE orders SET status = ? WHERE owner = ? AND order_id = ?"
    shop.execute(query, (status, whose, order_id))


def _wallet_usd(shop: sqlite3.Connection, whose: str) -> int:
    query = "SELECT total(total_usd) FROM orders WHERE owner = ? AND status = 'paid'"
    return _WALLET_USD - int(shop.execute(query, (whose,)).fetchone()[0])
