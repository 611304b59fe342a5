"""The tables of the path benchmark, from its saved records."""

from collections.abc import Sequence

from bench.certificate import TARGET
from bench.measure import COLUMNS, memory, seconds, table, verdict
from bench.peers.probe import Record, is_loose

NAMES = {"lars": "scikit-learn LARS", "sklearn": "scikit-learn CD"}
OVER_CERTIFIED, OVER_DEFAULT = 2, 1


def report(records: Sequence[Record], cases: Sequence[str]) -> str:
    """The machine, a summary against the targets, and every contender's latest figures."""
    latest = {(record["case"], record["name"]): record for record in records if record["case"] in cases}
    found = [[record for record in latest.values() if record["case"] == case] for case in cases]
    found = [sorted(rivals, key=lambda record: record["warm"]) for rivals in found if rivals]
    machines = {record["machine"] for record in latest.values()}
    versions = {f"{_name(r)} {r['figures']['version']}" for r in latest.values() if r["figures"].get("version")}

    summary = ["case", "jaxlasso", "gap ≤ 1e-6", "fastest peer at 1e-6", f"ratio ≥ {OVER_CERTIFIED}"]
    summary += ["fastest default", f"ratio ≥ {OVER_DEFAULT}"]
    details = ["case", "contender", "setting", *COLUMNS, "worst gap", "nested MSE"]
    return "\n".join(
        [
            "".join(f"{line}\n" for line in [*sorted(machines), ", ".join(sorted(versions))]),
            table(summary, map(_summary, found)),
            table(details, (_details(record) for rivals in found for record in rivals)),
        ]
    )


def _summary(rivals: list[Record]) -> list[str]:
    """One case's line, from its records in order of time."""
    ours = next((record for record in rivals if record["name"] == "jaxlasso"), None)
    peers = [record for record in rivals if record is not ours]
    loose = [record for record in peers if is_loose(record["name"])]
    # A peer that was cut off has no gap; its bound stands, which can only understate our lead.
    certified = [r for r in peers if r not in loose and r["figures"].get("gap", 0) <= TARGET]

    cells = [rivals[0]["case"], "", ""]
    if ours:
        gap = ours["figures"]["gap"]
        cells[1:] = _warm(ours), f"{gap:.0e} {verdict(gap <= TARGET)}"
    for members, target in ((certified, OVER_CERTIFIED), (loose, OVER_DEFAULT)):
        cells.append(f"{_name(members[0])} {_warm(members[0])}" if members else "")
        ratio = members[0]["warm"] / ours["warm"] if members and ours else None
        cells.append(f"{ratio:.2f}× {verdict(ratio >= target)}" if ratio else "")
    return cells


def _details(record: Record) -> list[str]:
    figures = record["figures"]
    setting = [
        "default" if is_loose(record["name"]) else "",
        f"{figures['threshold']:.0e}" if figures.get("threshold") else "",
        "Gram" if figures.get("gram") else "",
    ]
    return [
        record["case"],
        _name(record),
        ", ".join(filter(None, setting)),
        seconds(record["first"]) if "first" in record else "",
        _warm(record),
        memory(record["peak"]) if "peak" in record else "",
        f"{figures['gap']:.1e}" if "gap" in figures else "",
        f"{figures['mse']:.5g}" if "mse" in figures else "",
    ]


def _name(record: Record) -> str:
    return NAMES.get(record["name"], record["name"].removesuffix("-default"))


def _warm(record: Record) -> str:
    mark = "> " if record["cut_off"] else "" if "first" in record else "≈ "
    return mark + seconds(record["warm"])
