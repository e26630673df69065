"""A comparison for programs: tidy rows, and one JSON document."""

from typing import Any

import msgspec

from microbench.comparison.model import Cell, Comparison, Hardware, Pairing, Row
from microbench.comparison.overview.model import Line
from microbench.report import findings
from microbench.report.comparison import layers

COLUMNS = (
    *("key", "title", "name", "device", "value", "unit", "provenance", "emulated", "approximate"),
    *("measured_on", "range_low", "range_high", "against", "ratio", "leader", "outcome", "marks"),
    *("explanation", "share_of_limit", "per_watt", "per_watt_basis", "conditions", "source"),
    *("harness", "url", "warnings"),
)


def tidy(comparison: Comparison) -> list[dict[str, Any]]:
    """A row for each key and each source that has it. `ratio` is its value over `against`'s."""
    records = []
    for row in comparison.rows:
        pairings = {pairing.other: pairing for pairing in row.pairings}
        for index, (cell, source) in enumerate(zip(row.cells, comparison.sources, strict=True)):
            if cell:
                record = _flat(cell) | {"name": source.name, "device": source.device}
                if pairing := pairings.get(index):
                    record |= _pairing(pairing, comparison.names)
                    record["marks"] = "; ".join(pairing.marks)
                records.append({column: record.get(column) for column in COLUMNS})
    return records


def _flat(cell: Cell) -> dict[str, Any]:
    finding, watts = cell.finding, cell.per_watt
    low, high = cell.range or (None, None)
    return findings.record(finding) | {
        "range_low": low,
        "range_high": high,
        "per_watt": watts and watts.value,
        "per_watt_basis": watts and ("rated power" if watts.power_is_rated else "measured draw"),
        "conditions": ";".join(f"{name}={value}" for name, value in finding.conditions.items()),
        "warnings": "; ".join(finding.warnings),
    }


def _pairing(pairing: Pairing, names: list[str]) -> dict[str, Any]:
    fields = msgspec.structs.asdict(pairing)
    return {"name": names[fields.pop("other")], "against": names[fields.pop("base")]} | {
        **fields,
        "leader": None if pairing.leader is None else names[pairing.leader],
    }


def _cell(cell: Cell) -> dict[str, Any]:
    fields = msgspec.structs.asdict(cell)
    return findings.record(fields.pop("finding")) | fields


def _row(row: Row, names: list[str]) -> dict[str, Any]:
    return msgspec.structs.asdict(row) | {
        "cells": [cell and _cell(cell) for cell in row.cells],
        "pairings": [_pairing(pairing, names) for pairing in row.pairings],
    }


def _line(line: Line) -> dict[str, Any]:
    figures = [
        each
        and msgspec.structs.asdict(each)
        | {"finding": each.finding and findings.record(each.finding)}
        for each in line.figures
    ]
    return msgspec.structs.asdict(line) | {"figures": figures}


def _hardware(hardware: Hardware) -> dict[str, Any]:
    return msgspec.structs.asdict(hardware) | {"arch": hardware.arch and hardware.arch.target}


def document(comparison: Comparison) -> dict[str, Any]:
    """Lists with an item for each source, and numbers that stand for one, follow `sources`."""
    return {
        "sources": [
            {"name": source.name, "device": source.device, "notes": source.notes}
            | _hardware(hardware)
            for source, hardware in zip(comparison.sources, comparison.hardware, strict=True)
        ],
        "overview": [_line(line) for line in comparison.overview],
        "verdict": comparison.verdict,
        "rows": [_row(row, comparison.names) for row in comparison.rows],
        "layers": [
            row._asdict() | {"speed_ups": row.speed_ups}
            for row in layers.paired(comparison.sources)
        ],
        "overlays": comparison.overlays,
        "programming": comparison.programming,
        "porting": comparison.porting,
        "missing": comparison.missing,
        "differences": comparison.differences,
        "losses": comparison.losses,
        "slowdowns": comparison.slowdowns,
    }
