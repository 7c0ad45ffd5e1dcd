import pytest

from skillway.skill_services.examples import meetings, orders, travel
from skillway.testing import ainvoke

TRIP = {"origin": "北京", "destination": "Shanghai", "leave": "2027-01-05", "back": "2027-01-07"}
SEARCHES = [travel.flight_search, travel.schedule_check, travel.hotel_search]
UNDOING = [orders.payment_refund, orders.order_cancel]
STEPS = [orders.order_create, orders.payment_charge, orders.order_approve, *UNDOING]


async def test_trip_adds_up_and_warns_of_a_meeting():
    async with meetings.lifespan() as state:
        meeting = {"title": "Review", "start": "2027-01-06T10:00:00Z"}
        await ainvoke(meetings.meeting_create, meeting, state=state)
    async with travel.lifespan() as state:
        trip = (await ainvoke(travel.trip_planning, TRIP, others=SEARCHES, state=state)).unwrap()
    flights = trip["outbound"]["price_usd"] + trip["inbound"]["price_usd"]
    assert trip["total_usd"] == flights + trip["hotel"]["total_usd"]
    assert trip["warnings"] == ["The trip clashes with Review at 2027-01-06T10:00:00+00:00."]


async def test_trip_is_planned_without_a_hotel_when_that_skill_fails():
    async with travel.lifespan() as state:
        result = await ainvoke(travel.trip_planning, TRIP, others=SEARCHES[:2], state=state)
    assert result.unwrap()["hotel"] is None
    assert "hotel_search failed" in result.data["warnings"][0]


async def test_day_trip_flies_home_after_it_has_arrived():
    async with travel.lifespan() as state:
        day_trip = TRIP | {"back": TRIP["leave"]}
        trip = (await ainvoke(travel.trip_planning, day_trip, others=SEARCHES, state=state)).data
    assert trip["outbound"]["departs"] < trip["inbound"]["departs"]


async def test_order_is_cancelled_when_its_payment_fails():
    async with orders.lifespan() as state:
        paid = await ainvoke(orders.order_place, {"item": "keyboard"}, others=STEPS, state=state)
        failed = await ainvoke(orders.order_place, {"item": "keyboard"}, others=STEPS, state=state)
        account = (await ainvoke(orders.order_list, {}, state=state)).unwrap()
        strangers = (await ainvoke(orders.order_list, {}, state=state, user="bob")).unwrap()
    assert paid.unwrap()["status"] == "paid"
    assert "the wallet holds $40" in failed.error.message
    assert failed.error.details["undone"] == [{"skill": "order_cancel"}]
    assert [order["status"] for order in account["orders"]] == ["cancelled", "paid"]
    assert account["wallet_usd"] == 40
    assert strangers == {"orders": [], "wallet_usd": 100}


@pytest.mark.parametrize("crash_after", [1, 2, 3, "every"])
async def test_large_order_is_paid_once_whenever_it_crashes(crash_after):
    async with orders.lifespan() as state:
        large = {"item": "notebook", "quantity": 16}
        result = await ainvoke(
            orders.order_place, large, others=STEPS, crash_after=crash_after, state=state
        )
        account = (await ainvoke(orders.order_list, {}, state=state)).unwrap()
    assert account == {"orders": [result.unwrap()], "wallet_usd": 20}


@pytest.mark.parametrize(("notebooks", "status"), [(15, "paid"), (16, "cancelled")])
async def test_only_an_order_above_75_dollars_needs_its_approval(notebooks, status):
    steps = [step for step in STEPS if step is not orders.order_approve]
    async with orders.lifespan() as state:
        order = {"item": "notebook", "quantity": notebooks}
        await ainvoke(orders.order_place, order, others=steps, crash_after="every", state=state)
        account = (await ainvoke(orders.order_list, {}, state=state)).unwrap()
    assert [order["status"] for order in account["orders"]] == [status]


async def test_export_reports_progress_and_has_only_the_users_orders():
    heard = []
    async with orders.lifespan() as state:
        own = await ainvoke(orders.order_place, {"item": "pen"}, others=STEPS, state=state)
        await ainvoke(orders.order_place, {"item": "pen"}, others=STEPS, state=state, user="bob")
        export = await ainvoke(
            orders.order_export, {"pause_seconds": 0}, state=state, on_progress=heard.append
        )
    assert export.unwrap().splitlines() == [
        "order_id,item,quantity,total_usd,status",
        f"{own.data['order_id']},pen,1,2,paid",
    ]
    assert [(each.done, each.total) for each in heard] == [(done, 4) for done in range(5)]
