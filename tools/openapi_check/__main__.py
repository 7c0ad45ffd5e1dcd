"""python -m tools.openapi_check DOCUMENT..."""

import logging
import sys
from pathlib import Path

from tools.openapi_check.check import check

logging.getLogger().addHandler(handler := logging.StreamHandler())
handler.addFilter(lambda record: "cannot be served" in record.getMessage())
for document in sys.argv[1:] or sys.exit(__doc__):
    report = check(Path(document))
    accepted = report.served - len(report.exceptions)
    print(
        f"{document}: {report.operations} operations, {report.served} served, {accepted} accepted"
    )
    for name, causes in report.exceptions.items():
        print(f"  {name}: {' | '.join(dict.fromkeys(causes))}", flush=True)
