"""Finding the columns that a user means: by name, number, range or pattern."""

import difflib
import fnmatch
import re
from collections.abc import Sequence
from functools import cached_property

from jaxlasso.core.errors import InputError
from jaxlasso.io.table import Table
from jaxlasso.selection.labels import loosely


def name_list(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


class Selector:
    """Looks up a table's columns. Results are indices into `table.names`."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.exact = {name: j for j, name in enumerate(table.names)}
        self.numbered = {int(position): j for j, position in enumerate(table.positions)}

    @cached_property
    def loose(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for j, name in enumerate(self.table.names):
            found.setdefault(loosely(name), []).append(j)
        return found

    def by_name(self, name: str) -> int | None:
        if name.strip() in self.exact:
            return self.exact[name.strip()]
        found = self.loose.get(loosely(name), [])
        return found[0] if len(found) == 1 else None

    def by_number(self, text: str) -> int | None:
        match = re.fullmatch(r"\s*#?([0-9]{1,9})\s*", text)
        return self.numbered.get(int(match[1])) if match else None

    def one(self, text: str, option: str) -> int:
        """A name wins over a number, since wavelengths and years are names; #3 is always a number."""
        for found in (self.by_name(text), self.by_number(text)):
            if found is not None:
                return found
        raise self._unknown(text, option)

    def many(self, texts: Sequence[str], option: str) -> list[int]:
        """The columns of comma-separated lists, in the file's order."""
        found: set[int] = set()
        for text in texts:
            items = [text] if self.by_name(text) is not None else text.split(",")
            for item in filter(str.strip, items):
                found.update(self._item(item.strip(), option))
        return sorted(found)

    def _item(self, item: str, option: str) -> Sequence[int]:
        if (named := self.by_name(item)) is not None:
            return [named]
        for mark in re.finditer(r"-|–|:|\.\.", item):
            for find in (self.by_name, self.by_number):
                first, last = find(item[: mark.start()]), find(item[mark.end() :])
                if first is not None and last is not None:
                    return range(min(first, last), max(first, last) + 1)
        if "*" in item:
            pattern = re.compile(fnmatch.translate(item.replace("[", "[[]")), re.I)
            if matches := [j for name, j in self.exact.items() if pattern.match(name)]:
                return matches
        return [self.one(item, option)]

    def _unknown(self, text: str, option: str) -> InputError:
        table, key = self.table, loosely(text)
        repeats = [name for name in table.names if loosely(name) == key or loosely(name).startswith(f"{key} (")]
        if len(repeats) > 1:
            numbered = [f"'{name}' (#{table.positions[self.exact[name]]})" for name in repeats]
            return InputError(f"{option}: '{text}' could be any of {name_list(numbered, 6)}. Give one of them.")
        close = repeats or [table.names[self.loose[k][0]] for k in difflib.get_close_matches(key, self.loose, 1)]
        hint = f" Did you mean '{close[0]}'?" if close else ""
        notes = "".join(f" {note}" for note in table.notes if "header" in note)
        mark = table.source.get("separator")
        sheet = f", sheet '{table.source['sheet']}'," if "sheet" in table.source else ""
        return InputError(
            f"{option}: {table.path.name}{sheet} has no column '{text}'.{hint} Its columns, numbered "
            f"{table.positions[0]} to {table.positions[-1]}, are {name_list(table.names)}."
            + (f"{notes} If that is wrong, use --header." if notes else "")
            + (f" The separator was taken as {mark}; see --separator." if len(table.names) < 3 and mark else "")
        )
