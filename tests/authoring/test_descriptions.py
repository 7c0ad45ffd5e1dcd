from typing import Annotated

import pytest
from pydantic import Field
from typing_extensions import Doc

from skillway import skill
from skillway.authoring.docstrings import read_docstring

ARGS = "Find.\n\nArgs:\n    city (str): A city.\n"
NUMPY = "Find.\n\nParameters\n----------\ncity : str\n    A city.\n"
SPHINX = "Find.\n\n:param city: A city.\n:type city: str\n"


def described(docstring, hint=str):
    def find(city: hint): ...

    find.__doc__ = docstring
    contract = skill(version="1.0.0")(find).contract
    return contract.description, contract.input_schema["properties"]["city"].get("description")


@pytest.mark.parametrize(
    ("docstring", "kept"),
    [
        (ARGS, ""),
        (ARGS + "\nReturns:\n    A place.\n\nRaises:\n    KeyError: If none.", ""),
        (ARGS + "\nReturns: A place.\n\n>>> find('Oslo')\n'Oslo'", ""),
        (
            ARGS + "\nExample:\n\n```py\n# Try it.\n\nfind('Oslo')\n```\n\nNot for ships.",
            "Not for ships.",
        ),
        (ARGS + "\nNote:\n    Only Europe.", "Note:\n    Only Europe."),
        (ARGS + "Note: Only Europe.\n\nReturns:\n    A place.", "Note: Only Europe."),
        (ARGS + "    Note: Only Europe.", "Note: Only Europe."),
        (ARGS + "\nReturns:\n    A place.\n\nNot for\nships.", "Not for\nships."),
        ("Find.\n\nArgs:\n    other: No.\n\nKeyword Args:\n    city: A city.", ""),
        (NUMPY + "\nReturns\n-------\nstr\n    A place.", ""),
        (NUMPY + "\nNotes\n-----\nOnly Europe.", "Notes: Only Europe."),
        (NUMPY.replace("city :", "town, city :"), ""),
        (SPHINX + ":returns: A place.", ""),
        (SPHINX + ":rtype: str", ""),
        (SPHINX + ":note: Only Europe.", "Note: Only Europe."),
        (SPHINX + "\n.. note:: Only Europe.", ".. note:: Only Europe."),
        ("Find.\n\n:param city: A city.\n\nNot for ships.", "Not for ships."),
        ("Find.\n\n@param city: A city.\n\nNot for ships.", "Not for ships."),
    ],
)
def test_a_docstring_describes_the_parameters_and_keeps_its_prose(docstring, kept):
    assert described(docstring) == (f"Find.\n\n{kept}".strip(), "A city.")


@pytest.mark.parametrize(
    "hint",
    [
        Annotated[str, "A city."],
        Annotated[str, "A city."] | None,
        Annotated[str, Doc("A city.")],
        Annotated[str, Field(min_length=1), "A city."],
        Annotated[str, Field(description="A city."), "Another text."],
    ],
)
def test_a_hint_may_describe_its_parameter(hint):
    assert described("Find.", hint) == ("Find.", "A city.")


def test_the_docstring_wins_over_the_text_of_a_hint():
    assert described(ARGS, Annotated[str, "Another text."]) == ("Find.", "A city.")


@pytest.mark.parametrize("returns", ["Returns: the sum\nof all", "Returns:\nThe sum\nof all"])
@pytest.mark.parametrize(("rest", "kept"), [("", ""), ("\n\nBe sure.", "\n\nBe sure.")])
def test_what_it_returns_is_left_out_whole_even_without_indentation(returns, rest, kept):
    docstring = f"Add.\n\nArgs:\n    x: A number.\n\n{returns}{rest}"
    assert read_docstring(docstring).skill == f"Add.{kept}"
