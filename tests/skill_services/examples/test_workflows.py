from skillway.skill_services.examples import meetings, orders, travel
from skillway.testing import ainvoke

TRIP = {"origin": "北京", "destination": "Shanghai", "leave": "2027-01-05", "back": "2027-01-07"}
SEARCHES = [travel.flight_search, travel.schedule_check, travel.hotel_search]
STEPS = [orders.order_create, orders.payment_charge, orders.order_cancel]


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
