"""This module recognises the usual slips of those who are new to SQL, in an expression that has failed."""

import re

_QUOTED = r"'[^']*'|\"[^\"]*\""
_FOR_SYNTAX = {
    r"(?i)^\s*(where|select)\s": "Give only the expression.",
    r"&&": "Conditions are joined with AND or OR.",
    r"": 'A column name takes "double quotes" if it has spaces or is a word of SQL.',
}
_FOR_TYPES = {
    r"\d{4}-\d\d-\d\d": "A date takes 'single quotes'.",
    r"[<=>].*[&|].*[<=>]": "Conditions are joined with AND or OR.",
}


def _first_match(advice: dict[str, str], text: str) -> str | None:
    bare = re.sub(_QUOTED, "_", text[:1000])
    return next((words for pattern, words in advice.items() if re.search(pattern, bare)), None)


def advice_on_syntax(text: str) -> str | None:
    return _first_match(_FOR_SYNTAX, text)


def advice_on_types(text: str, cause: str) -> str | None:
    if re.search(r"'\d{4}-\d\d-\d\d[^']*' to (U?INT|DOUBLE)", cause):
        return "If the numbers count seconds since 1970, convert them with to_timestamp()."
    if "+(VARCHAR, VARCHAR)" in cause:
        return "Text is joined with ||."
    return _first_match(_FOR_TYPES, text)
