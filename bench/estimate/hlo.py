"""Reads the text of a compiled XLA program."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_ARRAY = re.compile(r"\b(pred|[a-z]+\d+[a-z0-9]*)\[([\d,]*)\]")
_HEADING = re.compile(r"(ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%(\S+) = (.+?) ([a-z][a-z0-9-]*)\(([^)]*)\)(.*)")
_NAMES = re.compile(r"%([\w.-]+)")


class Array(NamedTuple):
    shape: tuple[int, ...]
    item_bytes: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.item_bytes


@dataclass(eq=False)
class Instruction:
    name: str
    opcode: str
    arrays: list[Array]  # its result, which may be a tuple
    operands: list["Instruction"]
    inside: str  # the text in its brackets: for a parameter, its number
    attributes: str

    @cached_property
    def size(self) -> int:
        """The elements of its result, or of the largest array in a tuple."""
        return max((array.size for array in self.arrays), default=0)

    @property
    def bytes(self) -> int:
        return sum(array.bytes for array in self.arrays)

    def find(self, pattern: str) -> str:
        """The pattern's first group in the attributes, or nothing."""
        return match[1] if (match := re.search(pattern, self.attributes)) else ""

    def numbers(self, pattern: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", self.find(pattern))]

    def callees(self, attribute: str) -> list[str]:
        return _NAMES.findall(self.find(rf"\b{attribute}=(\{{[^}}]*\}}|%[\w.-]+)"))


class Computation(NamedTuple):
    instructions: list[Instruction]  # each after its operands
    root: Instruction


class Module:
    def __init__(self, text: str) -> None:
        self.computations: dict[str, Computation] = {}
        self._files = dict(re.findall(r'(?m)^(\d+) "(.*)"$', text.partition("\nFunctionNames\n")[0]))
        self._frames = dict(re.findall(r"(?m)^(\d+) \{file_location_id=(\d+)", text))
        places = re.findall(r"(?m)^(\d+) \{file_name_id=(\d+) \S+ line=(\d+)", text)
        self._places = {number: (file, line) for number, file, line in places}
        lines = iter(text.splitlines())
        for line in lines:
            if heading := _HEADING.match(line):
                self.computations[heading[2]] = _computation(list(iter(lines.__next__, "}")))
                if heading[1]:
                    self.entry = self.computations[heading[2]]

    def callee(self, instruction: Instruction, attribute: str) -> Computation:
        return self.computations[instruction.callees(attribute)[0]]

    def source(self, instruction: Instruction) -> str:
        """The file and line that the instruction was traced from, if XLA has kept them."""
        if not (frame := instruction.find(r"stack_frame_id=(\d+)")):
            return ""
        file, line = self._places[self._frames[frame]]
        return f"{'/'.join(self._files[file].split('/')[-2:])}:{line}"


def _computation(lines: list[str]) -> Computation:
    known: dict[str, Instruction] = {}
    for line in lines:
        if not (match := _INSTRUCTION.match(line)):
            if re.match(r"\s+(ROOT )?%", line):
                raise ValueError(f"Cannot read this instruction: {line[:300]}")
            continue  # the rest of an attribute that spans lines
        is_root, name, result, opcode, inside, attributes = match.groups()
        arrays = [_array(*found) for found in _ARRAY.findall(result)]
        operands = [known[operand] for operand in _NAMES.findall(inside)]
        if opcode.endswith("-done"):  # an operation on another stream, which is counted where it starts
            operands[0].opcode, operands[0].arrays, opcode = opcode.removesuffix("-done"), arrays, "bitcast"
        known[name] = Instruction(name, opcode, arrays, operands, inside, attributes)
        if is_root:
            root = known[name]
    return Computation(list(known.values()), root)


def _array(kind: str, shape: str) -> Array:
    bits = 8 if kind == "pred" else int(re.findall(r"\d+", kind)[0])
    return Array(tuple(int(length) for length in shape.split(",") if length), -(-bits // 8))
