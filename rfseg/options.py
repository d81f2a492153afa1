"""`--SETTING VALUE` pairs from a command line, read as MONAI's runner reads them."""

import json
from collections.abc import Sequence
from typing import Any

from fire.parser import DefaultParseValue

from rfseg.settings import TEXT_SETTINGS


def parse_options(words: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The options by name, and the words that belong to none. An option with no value is True."""
    options: dict[str, Any] = {}
    strays = []
    waiting = list(words)
    while waiting:
        word = waiting.pop(0)
        if not word.startswith("--"):
            strays.append(word)
            continue
        name, equals, text = word[2:].partition("=")
        name = name.replace("-", "_")
        if not equals and (not waiting or waiting[0].startswith("--")):
            options[name] = True
            continue
        text = text if equals else waiting.pop(0)
        options[name] = text if name in TEXT_SETTINGS else _value(text)
    return options, strays


def _value(text: str) -> Any:
    """JSON first: read as Python, its `true`, `false` and `null` would be words."""
    try:
        return json.loads(text)
    except ValueError:
        return DefaultParseValue(text)
