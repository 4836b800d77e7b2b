"""Compares two emitted sources or plans, either exactly or up to a consistent change of names."""

import difflib
import re
from collections.abc import Iterator

KERNEL_NAME = re.compile(r"\b\w+?_[0-9a-f]{12}(?![0-9a-z])")
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.S)
TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*"|\w+|[-+*/%&|^<>=!#]+|\S')
SCALARS = r"u?char|u?short|u?int|u?long|half|float|double|bool|void|size_t|image\w+_t|sampler_t"
TYPE = re.compile(rf"(?:{SCALARS})(?:2|3|4|8|16)?")
QUALIFIERS = set(
    "const restrict volatile global local constant private kernel static inline unsigned signed struct "
    "typedef read_only write_only return else case sizeof __attribute__".split()
)
END_OF_KERNEL = "#undef KERNEL"

Line = list[str]


def number_kernels(text: str) -> str:
    """A kernel's name holds a hash of its text, so it changes with any name inside."""
    numbers: dict[str, int] = {}
    return KERNEL_NAME.sub(lambda name: f"kernel{numbers.setdefault(name[0], len(numbers))}", text)


def tokenise(text: str) -> list[Line]:
    """The tokens of each line, without comments."""
    bare = COMMENT_OR_STRING.sub(lambda m: m[0] if m[0][0] == '"' else " " + "\n" * m[0].count("\n"), text)
    return [TOKEN.findall(line) for line in bare.split("\n")]


def is_name(token: str) -> bool:
    return token.isidentifier() and token not in QUALIFIERS and not TYPE.fullmatch(token)


def declarations(lines: list[Line]) -> tuple[set[str], set[str]]:
    """The macros, functions and types that the text declares, and its variables.

    A name that this misses is taken for a built-in, which can show a difference but cannot hide one.
    """
    shared: set[str] = set()
    variables: set[str] = set()
    for line in lines:
        if line[:2] == ["#", "define"]:
            shared.add(line[2])
            if line[3:4] == ["("] and ")" in line:
                parameters = line[4 : line.index(")")]
                variables.update(parameters[::2] if set(parameters[1::2]) <= {","} else [])
        elif line[:1] in (["typedef"], ["}"]) and line[-1] == ";" and is_name(line[-2]):
            shared.add(line[-2])
        tokens = [token for token in line if token not in QUALIFIERS]
        depth, declaring = 0, None
        for at, token in enumerate(tokens):
            depth += (token in "([{") - (token in ")]}")
            declaring = None if token == ";" or (declaring is not None and depth < declaring) else declaring
            before = tokens[at - 2] if at > 1 and tokens[at - 1] == "*" else tokens[at - 1] if at else ""
            is_type = TYPE.fullmatch(before) or (
                before in shared and tokens[at - 1] != "*" and line[0] != "#"
            )
            is_function = tokens[at + 1 : at + 2] == ["("]
            if is_name(token) and is_type:
                (shared if is_function else variables).add(token)
                declaring = depth
            elif is_name(token) and before == "," and declaring == depth and not is_function:
                variables.add(token)
    return shared, {name for name in variables - shared if is_name(name)}


def renamed(text: str) -> tuple[list[str], list[str]]:
    """Each line with its declared names numbered in order of appearance, and with them blanked.

    Variables are numbered afresh in each kernel.
    """
    lines = tokenise(number_kernels(text))
    shared, variables = declarations(lines)
    numbers: dict[str, str] = {}
    own: dict[str, str] = {}

    def number(token: str) -> str:
        if token in shared:
            return numbers.setdefault(token, f"@{len(numbers)}")
        return own.setdefault(token, f"${len(own)}") if token in variables else token

    numbered, blanked = [], []
    for line in lines:
        numbered.append(" ".join(map(number, line)))
        blanked.append(" ".join("_" if token in shared or token in variables else token for token in line))
        if line == TOKEN.findall(END_OF_KERNEL):
            own.clear()
    return numbered, blanked


def hunks(old: str, new: str, old_keys: list[str], new_keys: list[str]) -> Iterator[str]:
    """The lines of a unified diff, in which two lines are equal if their keys are."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    for group in difflib.SequenceMatcher(None, old_keys, new_keys).get_grouped_opcodes(2):
        yield f"@@ -{group[0][1] + 1} +{group[0][3] + 1} @@"
        for kind, i, j, k, m in group:
            if kind == "equal":
                yield from (" " + line for line in new_lines[k:m])
            else:
                yield from ("-" + line for line in old_lines[i:j])
                yield from ("+" + line for line in new_lines[k:m])


def difference(old: str, new: str, *, ignore_names: bool, is_source: bool) -> Iterator[str] | None:
    """None if the texts agree. Otherwise their diff, which is worked out only if it is read."""
    if old == new:
        return None
    if not ignore_names:
        return hunks(old, new, old.split("\n"), new.split("\n"))
    if not is_source:
        old_keys, new_keys = number_kernels(old).split("\n"), number_kernels(new).split("\n")
        return None if old_keys == new_keys else hunks(old, new, old_keys, new_keys)

    def words(keys: list[str]) -> list[str]:
        """Longer names wrap lines differently, and only a directive depends on where its line ends."""
        joined = "\n".join(keys).replace("\\\n", " ")
        return re.sub(r"^#.*", r"\g<0> <end>", joined, flags=re.M).split()

    (old_numbered, old_blanked), (new_numbered, new_blanked) = renamed(old), renamed(new)
    if words(old_numbered) == words(new_numbered):
        return None
    if words(old_blanked) == words(new_blanked):
        return hunks(old, new, old_numbered, new_numbered)
    return hunks(old, new, old_blanked, new_blanked)  # one new name would shift every later number
