"""`find_parsers.py ENGINE QUESTION RESULT` has the engine try its parsers on a model's turns, with its tokenizer."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from ..._contract.records import write_parser_flags
from ..._engines import ENGINES_ON_HOST


def main(engine: str, question: str, result: str) -> None:
    found = ENGINES_ON_HOST[engine].find_parsers(json.loads(Path(question).read_bytes()))
    print(f"It has parsers for: {', '.join(found) or 'nothing'}")
    write_parser_flags(Path(result), found)


if __name__ == "__main__":
    main(*sys.argv[1:])
