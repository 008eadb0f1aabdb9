"""The arithmetic of `$(...)` cells in .mt scripts: numbers, variables, + - * / % and parentheses."""

import math
import operator
import re
from collections import deque
from collections.abc import Callable

MAX_DEPTH = 32
NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
TOKEN = re.compile(rf"{NUMBER}|\w+|.")
LEVELS: list[dict[str, Callable[[float, float], float]]] = [
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.truediv, "%": math.fmod},
]


def evaluate(text: str, variable: Callable[[str], float]) -> float:
    """Raises ValueError with the reason."""
    tokens = deque([*TOKEN.findall(text), ""])

    def binary(level: int, depth: int) -> float:
        if level == len(LEVELS):
            return operand(depth)
        value = binary(level + 1, depth)
        while tokens[0] in LEVELS[level]:
            sign, right = tokens.popleft(), binary(level + 1, depth)
            if sign in "/%" and right == 0:
                raise ValueError("division by zero")
            value = LEVELS[level][sign](value, right)
        return value

    def operand(depth: int) -> float:
        if depth > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} deep")
        token = tokens.popleft()
        if token in ("+", "-"):
            return operand(depth + 1) * (-1 if token == "-" else 1)
        if token == "(":
            value = binary(0, depth + 1)
            if tokens.popleft() != ")":
                raise ValueError("a ')' is missing")
            return value
        if re.fullmatch(NUMBER, token):
            return float(token)
        if token.isidentifier():
            return variable(token)
        raise ValueError(f"unexpected {token[:20]!r}" if token else "it ends too early")

    value = binary(0, 0)
    if tokens[0]:
        raise ValueError(f"unexpected {tokens[0][:20]!r}")
    return value
