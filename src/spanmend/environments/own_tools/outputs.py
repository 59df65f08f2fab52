"""What a tool gave back. Each framework writes that down in its own way."""

import json
import re

A_REFUSAL = re.compile(
    r"""\s*(?:(?:\w*Error|\w*Exception|ERROR|error)\b ?(?:[:(]|executing|calling|invoking)"""
    r"""|An error occurred|Traceback \(|\{\s*["']error["']: ?["'{\[tT])"""
)
"""The replay tests its outputs with this too, so a tool that returns such a text has refused."""
_PREAMBLE = re.compile(r"\A\s*Error: (?:\w+: )?")
_A_CLASS = re.compile(r"\b[A-Z]\w*\((?=\w+=)")
_LITERALS = {"None": "null", "True": "true", "False": "false"}
_ESCAPE = re.compile(r"\\+(?:u[0-9a-fA-F]{4}(?:\\u[dD][0-9a-fA-F]{3})?|[nrt])")
_A_REPR = re.compile(
    r"""\s*[\[(]*(?:[A-Za-z_]\w*\(|\w+=['\d\[]|\{'|')|\s*\((?!\))|(?:None|True|False)\Z"""
)


def is_a_repr(output: str) -> bool:
    """Say whether a framework wrote the value with `str`, and not as JSON."""
    return bool(_A_REPR.match(output))


def values_of(output: str) -> str:
    """Keep the words and numbers in their order, whether they were written as JSON or as Python."""
    text = _ESCAPE.sub(lambda found: json.loads('"\\' + found[0].lstrip("\\") + '"'), output)
    text = _A_CLASS.sub("", _PREAMBLE.sub("", text))
    words = re.findall(r"(?:(?<!\w)-(?=\d))?\w+(?:[.@]\w+)*", text)
    return " ".join(_LITERALS.get(word, word) for word in words)
