"""Skills that return an image, in MCP's form and as a field."""

import base64

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 100).decode()
PNG_URL = f"data:image/png;base64,{PNG}"
PLACEHOLDER = "[image/png, 25,608 bytes]"
_SKILLS = f'''
from skillway import skill

PNG = "{PNG}"
IMAGE = dict(type="image", mimeType="image/png", data=PNG)

@skill(version="1.0.0", effect="read", tags=["mcp:content"])
def chart(year: int = 0) -> dict:
    """Draw a chart."""
    text = dict(type="text", text='{{"peak": 41}}')
    return dict(content=[text, IMAGE], structuredContent=dict(peak=41))

@skill(version="1.0.0")
def photograph() -> dict:
    """Take a photograph."""
    return dict(photo=PNG)
'''


def serve_pictures(office):
    office.mesh.serve(office.mesh.write("pictures.py", _SKILLS), wait=False)
    for name in ("chart", "photograph"):
        office.gateway.wait_for(name)
