"""YAML as plain data, within limits, and with the 1.2 rules for scalars: `5e-5` is a number and `off` a word."""

import re
from pathlib import Path
from typing import Any

import yaml

from raysearch.errors import RaysearchError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 50_000


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value))  # 010 is ten, not octal.


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 1024} KiB")
        loader = _Loader(content)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        reason = ", ".join(filter(None, [error.context, error.problem]))
        # Text pasted from a page often has them, and they look like spaces.
        hint = " Replace the file's no-break spaces with plain ones." if "\xa0".encode() in content else ""
        raise RaysearchError(f"{path}{line}: this is not valid YAML: {reason}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise RaysearchError(f"{path} is not UTF-8 text: {error.reason} at position {error.position}.") from None
    except RecursionError:
        raise RaysearchError(f"{path} cannot be read: it nests more than {MAX_DEPTH} levels deep.") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:  # The last three: misused tags.
        raise RaysearchError(f"{path} cannot be read: {error}.") from None


def _check(root: yaml.Node) -> None:
    """Walks the document as it is with its aliases expanded, before anything expands them."""
    pending, seen = [(root, 1)], 0
    while pending:
        node, depth = pending.pop()
        seen += 1
        if depth > MAX_DEPTH:
            raise RecursionError
        if seen > MAX_VALUES:
            raise ValueError(f"with its aliases expanded it holds more than {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            names = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise yaml.MarkedYAMLError(problem="a key must be a plain name", problem_mark=key.start_mark)
                if key.value in names:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' appears twice", problem_mark=key.start_mark)
                names.add(key.value)
                pending.append((value, depth + 1))
