"""How often the right skill is among the first few that search finds, and what a search costs.

python -m benchmarks.shortlist CATALOGUE.jsonl REQUESTS.jsonl [EMBEDDING_MODEL]
"""

import sys
import time
from pathlib import Path

from skillway.gateway.agent.evaluation.cases import read_cases, read_contracts
from skillway.gateway.agent.search.embeddings import Embedder
from skillway.gateway.agent.search.index import Index


def main(catalogue: str, requests: str, model: str | None = None) -> None:
    contracts, cases = read_contracts(Path(catalogue)), read_cases(Path(requests))
    names = {contract.name for contract in contracts}
    embedder = Embedder(model) if model else None
    started = time.process_time()
    index = Index(contracts[1:], embedder)
    built = time.process_time()
    index = Index(contracts, embedder, index)
    updated = time.process_time()
    rankings = [index.search(case.text, names) for case in cases]
    searched = time.process_time()
    for size in (1, 5, 10, 20):
        hits = sum(case.skill in found[:size] for case, found in zip(cases, rankings, strict=True))
        print(f"top {size}: {hits / len(cases):.1%}")
    print(f"CPU: first build {built - started:.2f} s, one more skill {updated - built:.2f} s,")
    print(f"a search {(searched - updated) / len(cases) * 1000:.1f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
