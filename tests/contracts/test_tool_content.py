import base64
import json

import pytest

from skillway.contracts.tool_content import ToolContent, of_data, of_error
from tests.support.pictures import PLACEHOLDER, PNG, PNG_URL

IMAGE = {"type": "image", "mimeType": "image/png", "data": PNG}
SOUND = base64.b64encode(b"RIFF\0\0\0\0WAVE" + bytes(88)).decode()


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("blocks", "structured", "told"),
    [
        ([text('{"a": 1}')], {"a": 1}, '{"a": 1}'),
        ([text("hi")], {"result": "hi"}, "hi"),
        ([text("1"), text("2")], {"result": [1, 2]}, "1\n2"),
        ([text("One row.")], {"rows": [7]}, 'One row.\n{"rows": [7]}'),
        ([], {"rows": []}, '{"rows": []}'),
        ([IMAGE], {"content": [IMAGE]}, PLACEHOLDER),
        ([IMAGE], {"png": PNG, "n": 1}, f'{PLACEHOLDER}\n{{"png": "{PLACEHOLDER}", "n": 1}}'),
        ([IMAGE | {"type": "audio", "mimeType": "audio/wav", "data": SOUND}], None,
         "[audio/wav, 100 bytes]"),
        ([{"type": "resource", "resource": {"uri": "a:b", "blob": "AAAA"}}], None,
         "[a:b, file, 3 bytes]"),
        ([{"type": "resource", "resource": {"uri": "a:b", "text": "hi"}}], None, "[a:b]\nhi"),
        ([{"type": "resource_link", "uri": "a:b", "_meta": {}}], None,
         '{"type":"resource_link","uri":"a:b"}'),
    ],
)  # fmt: skip
def test_mcp_result_is_told_once(blocks, structured, told):
    content = of_data(json.dumps({"content": blocks, "structuredContent": structured}))
    assert content == ToolContent(told, (PNG_URL,) if IMAGE in blocks else ())


@pytest.mark.parametrize(
    "spelled", [PNG, PNG_URL, PNG.replace("+", "-").replace("/", "_").rstrip("=")]
)
def test_image_in_any_string_of_the_data_becomes_an_image(spelled):
    assert of_data(json.dumps([spelled])) == ToolContent(f'["{PLACEHOLDER}"]', (PNG_URL,))


@pytest.mark.parametrize(
    "data",
    [
        '{"content": []}',
        '{"content": "hi"}',
        '{"type": "doc", "content": [{"type": "text", "text": "hi"}]}',
        '{"content": [{"type": "paragraph"}]}',
        f'{{"cursor": "{"Ab0" * 99}", "price": 0.10000000000000000001}}',
    ],
)
def test_other_data_is_untouched(data):
    assert of_data(data) == ToolContent(data)


def test_mcp_tools_error_has_its_text_once_and_no_base64():
    content = of_error({"message": "Broken.", "details": {"content": [text("Broken."), IMAGE]}})
    error = {"message": "Broken.", "details": {"content": PLACEHOLDER}}
    assert (json.loads(content.text), content.images) == ({"error": error}, (PNG_URL,))


def test_countless_blocks_stay_json_and_countless_images_are_not_kept():
    images = [IMAGE | {"data": f"{PNG[:60]}{number:08}"} for number in range(10_001)]
    told = of_data(json.dumps({"content": images}))
    assert len(json.loads(told.text)["content"]) == 10_001
    assert len(told.images) == 1000
    assert PNG[:60] not in told.text
