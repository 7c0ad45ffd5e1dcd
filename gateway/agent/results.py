"""What the model is told of the results of one answer."""

from typing import Any

from skillway.contracts.result import Result
from skillway.gateway.agent.model.reply import IMAGES
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.window import shortened


class ResultBudget:
    """Cuts each result to its tokens, and counts the images of them all."""

    def __init__(self, settings: ChatSettings) -> None:
        self._most_tokens = settings.result_tokens
        self._images_left = settings.result_images

    def told(self, result: Result) -> dict[str, Any]:
        """The fields of the message that answers the call."""
        content = result.for_model()
        images = list(content.images[: self._images_left])
        self._images_left -= len(images)
        text = shortened(content.text, self._most_tokens)
        return {"content": text} | ({IMAGES: images} if images else {})
