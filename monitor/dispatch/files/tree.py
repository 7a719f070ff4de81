"""YAML as plain data, with the line of each part. Every scalar stays text, for the schema to judge."""

from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

MOST_NODES = 2_000_000  # aliases can make a small file huge
NULL, MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
ODD_SPACES = {b"\t": "tabs", "\N{NO-BREAK SPACE}".encode(): "no-break spaces"}

Place = tuple[str | int, ...]
Mistake = tuple[int, str]  # a line, and what is wrong there


@dataclass
class Tree:
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)

    def complain(self, place: Place, text: str) -> None:
        while place and place not in self.lines:
            place = place[:-1]
        self.mistakes.append((self.lines.get(place, 1), text))


def read_tree(content: bytes) -> Tree:
    tree = Tree()
    try:
        root = YAML(typ="safe").compose(content)
        tree.data = root and _plain(root, (), tree)
    except ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        return Tree(mistakes=[(line, "this is not UTF-8 text; save the file as UTF-8")])
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        context = f" ({where})" if (where := getattr(error, "context", None)) else ""
        line = mark.line + 1 if mark else 1
        nearby = b"".join(content.splitlines()[max(line - 2, 0) : line])
        hint = "".join(f"; use plain spaces, not {name}" for it, name in ODD_SPACES.items() if it in nearby)
        return Tree(mistakes=[(line, f"this is not YAML: {problem}{context}{hint}")])
    except (RecursionError, OverflowError):
        return Tree(mistakes=[(1, "it is nested too deeply, or its aliases make it too large")])
    return tree


def _plain(node: Node, place: Place, tree: Tree) -> Any:
    tree.lines.setdefault(place, node.start_mark.line + 1)
    if len(tree.lines) > MOST_NODES or len(place) > 8:
        raise OverflowError
    if isinstance(node, ScalarNode):
        return None if node.tag == NULL else node.value
    if not isinstance(node, MappingNode):
        return [_plain(item, (*place, at), tree) for at, item in enumerate(node.value)]
    found: dict[str, Any] = {}
    for key, value in _pairs(node, tree):
        name = key.value if isinstance(key, ScalarNode) else "?"
        if name not in found:
            tree.lines[*place, name] = key.start_mark.line + 1
            found[name] = _plain(value, (*place, name), tree)
    return found


def _pairs(node: MappingNode, tree: Tree) -> list[tuple[Node, Node]]:
    """Its own, and then those that `<<` brings in."""
    own, merged = {}, []
    for key, value in node.value:
        if key.tag == MERGE:
            sources = (
                value.value
                if isinstance(value.value, list) and not isinstance(value, MappingNode)
                else [value]
            )
            if not all(isinstance(source, MappingNode) for source in sources):
                tree.mistakes.append((key.start_mark.line + 1, "<< takes a mapping, or a list of them"))
                continue
            merged += [pair for source in sources for pair in _pairs(source, tree)]
        elif str(key.value) in own:
            tree.mistakes.append((key.start_mark.line + 1, f"the key {key.value!r} is given twice"))
        else:
            own[str(key.value)] = key, value
    return list(({str(key.value): (key, value) for key, value in reversed(merged)} | own).values())
