"""YAML as people type it.

YAML guesses types: `action: true` is a boolean, `id: 007` is 7 and `VERSION: 3.10` is 3.1. Where a
case file holds text, the characters that were typed are kept instead.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from spanmend.importers.nesting import TOO_DEEP, nests_too_deeply

_TEXT_FIELDS = {
    *("id", "task", "reference", "files", "setup", "env"),
    *("action", "output", "text", "path", "old", "new", "source"),
    *("command", "protect", "junit", "must_pass", "may_skip"),
    *("criteria", "options"),
}
_FREE_FORM_FIELD = "arguments"
_MAX_ALIASED_SIZE = 64 * 1024**2
_SIZE_OF_A_NODE = 16
"""What a value counts for besides its characters, so that empty ones cannot be had for free."""
_TAG = "tag:yaml.org,2002:"


@dataclass
class _Sizes:
    """How large the nodes of a file are once their aliases are expanded."""

    by_node: dict[yaml.Node, int] = field(default_factory=dict)
    aliased: int = 0
    """What all the aliases so far stand for, merge keys included."""

    def count_alias(self, node: yaml.Node) -> int:
        """Gives the size of a node that is met again. Raises ValueError past the limit."""
        self.aliased += self.by_node[node]
        if self.aliased > _MAX_ALIASED_SIZE:
            raise ValueError("its aliases expand to more than 64 MiB")
        return self.by_node[node]


def load_yaml(text: str) -> list[Any]:
    """Gives the documents that are not empty. Raises ValueError, YAMLError or RecursionError."""
    loader = yaml.SafeLoader(text)
    sizes = _Sizes()
    documents = []
    while loader.check_node():
        if (node := loader.get_node()) is not None:
            _prepare(node, sizes)
            sizes.by_node.clear()
            try:
                documents.append(loader.construct_document(node))
            except LookupError:
                raise ValueError("a value does not fit its tag, such as !!bool or !!int") from None
    # A chain of aliases nests to any depth, though the parser meets only one level.
    if any(map(nests_too_deeply, documents)):
        raise ValueError(TOO_DEEP)
    return [document for document in documents if document is not None]


def _prepare(node: yaml.Node, sizes: _Sizes, *, free_form: bool = False) -> int:
    """Retags text and refuses repeated fields. Returns the node's size with aliases expanded."""
    if node in sizes.by_node:
        return sizes.count_alias(node)
    size = _SIZE_OF_A_NODE
    if isinstance(node, yaml.SequenceNode):
        size += sum(_prepare(item, sizes, free_form=free_form) for item in node.value)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            name, line = key.value, key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"the name of a field should be text (line {line})")
            if name in seen and name != "<<":
                raise ValueError(f"{name}: this field is given twice (line {line})")
            seen.add(name)
            if name in _TEXT_FIELDS and not free_form:
                for text in _texts_in(name, value):
                    _keep_as_typed(text)
            size += _prepare(key, sizes)
            size += _prepare(value, sizes, free_form=free_form or name == _FREE_FORM_FIELD)
    else:
        size += len(node.value)
        if node.tag == f"{_TAG}timestamp":
            _keep_as_typed(node)
    sizes.by_node[node] = size
    return size


def _texts_in(name: str, value: yaml.Node) -> list[yaml.Node]:
    if isinstance(value, yaml.SequenceNode):
        return list(value.value)
    if name == "env" and isinstance(value, yaml.MappingNode):
        return [node for pair in value.value for node in pair]
    return [value]


def _keep_as_typed(node: yaml.Node) -> None:
    if node.tag.removeprefix(_TAG) in ("bool", "float", "int", "timestamp"):
        node.tag = f"{_TAG}str"
