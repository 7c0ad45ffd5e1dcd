"""A recursive union as authors write it: pydantic models, with no discriminator."""

from typing import Literal

from pydantic import BaseModel

from skillway import Contract


class Comparison(BaseModel):
    op: Literal["eq", "lt"]
    field: str
    value: int


class And(BaseModel):
    op: Literal["and"]
    args: list["Filter"]


class Or(BaseModel):
    op: Literal["or"]
    args: list["Filter"]


class Not(BaseModel):
    op: Literal["not"]
    arg: "Filter"


Filter = And | Or | Not | Comparison


class Query(BaseModel):
    where: Filter


SEARCH = Contract("search", "1.0.0", "Searches.", Query.model_json_schema())


def tree(depth, **leaf):
    node = {"op": "eq", "field": "age", "value": 1, **leaf}
    for level in range(depth):
        node = {"op": ("and", "or")[level % 2], "args": [node]}
    return node
