"""What a media type says about its content. No I/O."""

import re

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
OCTETS = "application/octet-stream"

_MARKUP = re.compile(r"[/+-](xml|yaml|ndjson|jsonl|jsonlines|json-seq|graphql|sql|jwt|toml)$")


def essence(media_type: str) -> str:
    """The type in lower case, without parameters such as `charset`."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def is_markup(media_type: str) -> bool:
    """Whether it is text with a structure of its own, such as XML."""
    return bool(_MARKUP.search(essence(media_type)))
