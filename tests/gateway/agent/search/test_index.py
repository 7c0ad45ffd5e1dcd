from dataclasses import replace

import pytest

from skillway import Contract
from skillway.gateway.agent.search.embeddings import Embedder
from skillway.gateway.agent.search.index import Index
from skillway.gateway.agent.search.live import LiveIndex
from tests.support.data import rows

WEATHER = Contract("getWeather", "1.0.0", "查询城市的天气预报", {})
MAIL = Contract("mail_send", "1.0.0", "Sends letters.", {}, keywords=["ping", "通知"])
TRAIN = Contract("t", "1.0.0", "Books trains.", {"properties": {"seat": {"enum": ["window"]}}})
NAMES = {"getWeather", "mail_send", "t"}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("the WEATHER today", ["getWeather"]),
        ("明天北京天气怎么样", ["getWeather"]),
        ("booking a train", ["t"]),
        ("by the window", ["t"]),
        ("book a train seat and ping me", ["mail_send", "t"]),
        ("查询天气预报并通知我", ["mail_send", "getWeather"]),
        ("shopping", []),
        ("?!", []),
    ],
)
def test_search_finds_by_name_description_parameter_and_keyword(query, expected):
    assert Index([WEATHER, MAIL, TRAIN]).search(query, NAMES) == expected


def test_search_keeps_to_the_callers_skills():
    assert Index([WEATHER, MAIL, TRAIN]).search("ping the train", {"t"}) == ["t"]
    assert Index([]).search("train", NAMES) == []


def test_equal_matches_come_in_the_order_of_their_names():
    index = Index([replace(TRAIN, name=f"train_{number}") for number in (3, 1, 2)])
    assert index.search("book", {"train_1", "train_2", "train_3"}, 2) == ["train_1", "train_2"]


def test_search_with_much_to_scan_is_not_quick():
    many = replace(MAIL, keywords=[f"word{n}" for n in range(50)])
    assert Index([WEATHER, many]).is_quick("the weather")
    assert not Index([WEATHER, many]).is_quick("the weather " * 200)


def recall(embedder):
    contracts = [Contract(version="1.0.0", **row) for row in rows("catalogue.jsonl")]
    index, names = Index(contracts, embedder), {contract.name for contract in contracts}
    hits = [row["skill"] in index.search(row["text"], names)[:5] for row in rows("requests.jsonl")]
    return sum(hits) / len(hits)


def test_recall_of_real_requests_by_words_is_at_least_82_per_cent():
    assert recall(None) >= 0.82


async def test_index_is_rebuilt_when_a_contract_changes_and_only_then():
    catalogue = [WEATHER]
    live = LiveIndex(lambda: [replace(contract) for contract in catalogue])
    assert await live.search("train", NAMES) == []
    assert await live.search("weather", NAMES) == ["getWeather"]
    assert live.builds == 1
    catalogue.append(TRAIN)
    assert await live.search("train", NAMES) == ["t"]
    assert live.builds == 2
    await live.close()


@pytest.mark.model
async def test_embeddings_find_a_skill_that_shares_no_word_with_the_request():
    live = LiveIndex(lambda: [WEATHER, MAIL, TRAIN], Embedder("Xenova/all-MiniLM-L6-v2"))
    await live.caught_up()
    assert (await live.search("a railway ticket to Lyon", NAMES))[0] == "t"
    await live.close()


@pytest.mark.model
def test_recall_with_embeddings_is_at_least_90_per_cent():
    assert recall(Embedder("Xenova/all-MiniLM-L6-v2")) >= 0.9
