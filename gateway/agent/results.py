"""What the model is told of the results of one answer."""

from typing import Any

from skillway.contracts.result import Result
from skillway.gateway.agent.model.reply import IMAGES
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.shortening import shortened
from skillway.gateway.capacity.allowance import COPIES, Allowance


class ResultBudget:
    """Shortens each result to its token limit, and limits the images of one answer."""

    def __init__(self, settings: ChatSettings, allowance: Allowance) -> None:
        self._allowance = allowance
        self._most_tokens = settings.result_tokens
        self._images_left = settings.result_images

    def told(self, result: Result) -> dict[str, Any]:
        """The fields of the message that answers the call."""
        content = result.for_model()
        # An image stays in memory until the answer ends. Without room, send only its placeholder.
        wanted = content.images[: self._images_left]
        images = [image for image in wanted if self._allowance.try_take(COPIES * len(image))]
        self._images_left -= len(images)
        text = shortened(content.text, self._most_tokens)
        return {"content": text} | ({IMAGES: images} if images else {})
