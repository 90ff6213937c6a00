"""check_schema.py KIND FILE fails unless FILE fits schemas/KIND.schema.json.

The schemas allow for later fields. Here they do not, so that none goes undescribed.
"""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


def closed(schema: Any) -> Any:
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    is_record = schema.get("type") == "object" and "additionalProperties" not in schema
    extra = {"unevaluatedProperties": False} if is_record else {}
    return {**extra, **{key: closed(value) for key, value in schema.items()}}


def mistakes_in(kind: str, document: Any) -> list[str]:
    validator = import_module("jsonschema").Draft202012Validator
    schema = json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text())
    validator.check_schema(schema)
    found = validator(closed(schema)).iter_errors(document)
    return [f"{list(mistake.absolute_path)}: {mistake.message}" for mistake in found]


if __name__ == "__main__":
    sys.exit("\n".join(mistakes_in(sys.argv[1], json.loads(Path(sys.argv[2]).read_text()))) or None)
