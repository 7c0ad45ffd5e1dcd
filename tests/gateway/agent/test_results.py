import base64
from types import SimpleNamespace

from skillway.clock import SYSTEM_CLOCK
from skillway.contracts.json_text import dumps
from skillway.contracts.limits import MIB
from skillway.contracts.result import Result
from skillway.gateway.agent.model.reply import IMAGES
from skillway.gateway.agent.results import ResultBudget
from skillway.gateway.capacity.allowance import Allowance, Capacity
from skillway.gateway.capacity.budget import ByteBudget
from skillway.gateway.capacity.turns import Turns
from skillway.tasks import Tasks


async def test_an_image_that_there_is_no_room_for_is_told_by_its_placeholder():
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(MIB)).decode()
    image = {"type": "image", "data": data, "mimeType": "image/png"}
    result = Result("plot", "", dumps({"content": [image]}))
    capacity = Capacity(ByteBudget(lambda: 16 * MIB), Turns(Tasks(), SYSTEM_CLOCK), SYSTEM_CLOCK)
    with Allowance(capacity, "app") as allowance:
        budget = ResultBudget(SimpleNamespace(result_tokens=100, result_images=20), allowance)
        told = [budget.told(result) for _ in range(20)]
    assert IMAGES in told[0]
    assert IMAGES not in told[-1]
    assert "image" in told[-1]["content"]
