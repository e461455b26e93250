"""Answers each line of stdin, a hex pattern and text, as Python's re and fnmatch do."""

import fnmatch
import re
import sys
import warnings


def spans(found: re.Match[str] | None) -> str:
    if found is None:
        return "none"
    offsets = (
        len(found.string[:at].encode()) if at >= 0 else -1
        for group in range(found.re.groups + 1)
        for at in found.span(group)
    )
    return ",".join(map(str, offsets))


def regex_answer(pattern: str, text: str) -> str:
    try:
        regex = re.compile(pattern)
    except re.error:
        return "refused"
    parts = [spans(regex.match(text)), spans(regex.fullmatch(text))]
    parts += [spans(found) for found in regex.finditer(text)]
    parts.append(regex.sub(r"<\g<0>\n\->", text, count=3).encode().hex())
    parts += [(part or "").encode().hex() for part in regex.split(text, maxsplit=2)]
    return " ".join(parts)


warnings.simplefilter("ignore")
for line in sys.stdin:
    pattern, text = (bytes.fromhex(part).decode() for part in line.split(":"))
    if sys.argv[1] == "glob":
        print(str(fnmatch.fnmatchcase(text, pattern)).lower())
    else:
        print(regex_answer(pattern, text))
