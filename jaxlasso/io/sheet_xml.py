"""What python-calamine does not tell of a sheet: formulas that have no value, and merged cells in OpenDocument."""

import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

Place = tuple[int, int]  # row and column, from 0
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_RELATION = "{*}Relationship"


def uncomputed_formulas(path: Path, sheet: str) -> list[str]:
    """The addresses, such as C2, of an .xlsx sheet's formulas that no spreadsheet has computed yet.

    A program that writes a formula stores no value for it, or stores 0 and asks for all to be computed on opening.
    """
    with ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in relations.iterfind(_RELATION) if link.get("Id") == key)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if b"</f>" not in content and b":f>" not in content:
        return []
    stored = {
        cell.get("r", ""): cell.findtext("{*}v") or ("text" if cell.get("t") in ("str", "inlineStr") else "")
        for cell in ElementTree.fromstring(content).iterfind("{*}sheetData/{*}row/{*}c[{*}f]")
    }
    if set(stored.values()) == {"0"} and book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None:
        return list(stored)
    return [address for address, value in stored.items() if not value]


def row_of(address: str) -> int:
    """The row of an address such as C2, from 0."""
    return int(re.sub(r"\D", "", address) or 0) - 1


def merged_downwards(path: Path, sheet: str) -> list[tuple[Place, Place]]:
    """The first and last cell of each column of cells that is merged in a sheet of an .ods file."""
    with ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return []
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    merges, row = [], 0
    for line in next(table for table in tables if table.get(f"{_TABLE}name") == sheet).iter(f"{_TABLE}table-row"):
        column = 0
        for cell in line:
            if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                merges.append(((row, column), (row + height - 1, column)))
            column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        row += int(line.get(f"{_TABLE}number-rows-repeated", 1))
    return merges
