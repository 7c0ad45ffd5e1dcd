"""`skillway new`."""

import keyword
from pathlib import Path

from skillway.cli import options

_SKILL = '''from pydantic import BaseModel

from skillway import SkillError, skill


class Greeting(BaseModel):
    text: str


# The effect is "read" (changes nothing), "idempotent" (safe to repeat) or "write" (never repeated).
@skill({named}version="1.0.0", effect="read")
async def {function}(person: str) -> Greeting:
    """Greet a person by name. A model reads this to decide when to call the skill.

    Args:
        person: Whom to greet.
    """
    if not person.strip():
        raise SkillError("Whom should I greet?")
    return Greeting(text=f"Hello, {{person}}!")
'''

_TEST = """from {function} import {function}
from skillway.testing import invoke


def test_greets_by_name():
    assert invoke({function}, {{"person": "Ada"}}).data == {{"text": "Hello, Ada!"}}


def test_asks_for_a_name():
    assert invoke({function}, {{"person": " "}}).error.code == "skill_error"
"""


def new(name: options.Name) -> None:
    """Write a new skill and its test into this folder."""
    import sys

    from skillway.contracts.contract import NAME
    from skillway.contracts.errors import SkillwayError

    if not NAME.fullmatch(name):
        raise SkillwayError(
            "A name has at most 64 letters, digits, _ and -, and starts with a letter."
        )
    function = name.replace("-", "_")
    taken = (*sys.stdlib_module_names, "skill", "skillway", "invoke", "pydantic", "pytest")
    if keyword.iskeyword(function) or function in taken:
        function += "_skill"
    named = "" if function == name else f'name="{name}", '
    files = {Path(f"{function}.py"): _SKILL, Path(f"test_{function}.py"): _TEST}
    for path in filter(Path.exists, files):
        raise SkillwayError(f"{path} exists already. Choose another name, or another folder.")
    for path, template in files.items():
        path.write_text(template.format(named=named, function=function), encoding="utf-8")
    print(f"Wrote {function}.py and test_{function}.py. Try it:")
    print(f"  skillway dev {function}.py")
    print(f"""  skillway call {name} '{{"person": "Ada"}}'""")
