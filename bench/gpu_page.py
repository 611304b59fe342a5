"""The parts of docs/gpu.md that the benchmarks write. Each lies between two comments."""

from bench.measure import ROOT

PAGE = ROOT / "docs" / "gpu.md"


def _split(part: str) -> tuple[str, str, str]:
    before, start, rest = PAGE.read_text("utf-8").partition(f"<!-- {part} -->\n")
    inside, end, after = rest.partition(f"<!-- end of {part} -->")
    if not end:
        raise ValueError(f"{PAGE} has lost the marks around its {part}.")
    return before + start, inside, end + after


def read(part: str) -> str:
    return _split(part)[1]


def write(part: str, text: str) -> None:
    before, _, after = _split(part)
    PAGE.write_text(before + text + after, "utf-8")
