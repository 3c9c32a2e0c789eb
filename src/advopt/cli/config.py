"""YAML as people type it. Stock loaders read 010 as 8 and -.5 as text, and drop a repeated key."""

import re
from typing import Any, ClassVar

import yaml

_TAG = "tag:yaml.org,2002:"
_NUMBERS = {
    "int": r"[-+]?\d+(_\d+)*$",
    "float": r"[-+]?((\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?|\.(inf|Inf|INF|nan|NaN|NAN))$",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, list[Any]]] = {
        first: [entry for entry in entries if entry[0].removeprefix(_TAG) in ("bool", "null", "merge")]
        for first, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _error(key, 'a name is expected here; put a placeholder in quotes, as in "{n}"')
            if key.value in seen:
                raise _error(key, f"{key.value!r} is given twice")
            if value.value == "" and value.style is None and not node.flow_style:
                raise _error(key, f"{key.value!r} has no value; give one, or delete the line")
            seen.add(key.value)
            _as_text([key], "bool", "null", "int", "float")
            _settle(key.value, value)
        mapping = super().construct_mapping(node, deep)
        if "low" in mapping and not isinstance(mapping.get("log", False), bool):
            raise _error(node, f"log is true or false, got {mapping['log']!r}")
        return mapping


for _kind, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(_pattern), list("-+.0123456789"))
_Loader.add_constructor(_TAG + "int", lambda loader, node: int(node.value))


def load(text: str) -> Any:
    """Raises a YAMLError, which the parser reports."""
    return yaml.load(text, _Loader)


def _settle(key: str, value: Any) -> None:
    """Decide where `on` or `no` is a word and not a switch, and keep names and arguments as typed."""
    if isinstance(value, yaml.SequenceNode):
        if key == "command":
            _as_text(value.value, "bool", "null", "int", "float")
        elif key in ("channels", "processes"):
            entries = (item.value for item in value.value if isinstance(item, yaml.MappingNode))
            names = [text for entry in entries for name, text in entry if name.value == "name"]
            _as_text(names, "bool", "int", "float")
        elif key in ("columns", "params", "rate") or any(item.tag == _TAG + "str" for item in value.value):
            _as_text(value.value, "bool")


def _as_text(nodes: list[Any], *kinds: str) -> None:
    for node in nodes:
        if node.tag.removeprefix(_TAG) in kinds:
            node.tag = _TAG + "str"


def _error(node: Any, problem: str) -> yaml.YAMLError:
    return yaml.YAMLError(f"line {node.start_mark.line + 1}: {problem}")
