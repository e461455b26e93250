"""Renders each line of stdin, a template in hex, with Jinja itself."""

import json
import sys
import warnings

import jinja2

warnings.simplefilter("ignore")


class Printed(dict[object, object]):
    """Salt prints a dict's values so that YAML reads their line breaks and tabs."""

    def __repr__(self) -> str:
        def shown(value: object) -> str:
            is_odd = isinstance(value, str) and set(value) & set("\n\r\t")
            return json.dumps(value, ensure_ascii=False) if is_odd else repr(value)

        return "{" + ", ".join(f"{key!r}: {shown(value)}" for key, value in self.items()) + "}"


def finalize(value: object) -> object:
    if isinstance(value, dict):
        return Printed({key: finalize(item) for key, item in value.items()})
    return type(value)(map(finalize, value)) if isinstance(value, list | tuple) else value


environment = jinja2.Environment(
    undefined=jinja2.StrictUndefined,
    extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
    finalize=finalize,
)
for line in sys.stdin:
    try:
        print(environment.from_string(bytes.fromhex(line).decode()).render().encode().hex())
    except (jinja2.TemplateError, ArithmeticError, AssertionError, AttributeError, LookupError,
            SyntaxError, TypeError, ValueError):
        print("refused")
