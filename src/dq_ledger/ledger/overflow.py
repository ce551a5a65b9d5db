"""Keep any number of open faults with objects of a bounded size.

An object carries only the few faults that changed last. The rest are in pages, which are merged as they pile up, so
that 10,000 faults take about four of them.
"""

import gzip
from datetime import datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from typing import Any

from dq_ledger.ledger import layout
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.faults import Changes, Faults, applied, lost
from dq_ledger.ledger.runs import Carry, Fault, FaultPage

_CARRIED, _CARRIED_RULES = 5, 100
_GROWTH, _LARGEST_PAGE = 16, 8_192
# Pages are written again at this age, so that they outlive a rule that expires old objects.
_REFRESH = timedelta(days=7)


class Overflow:
    """One asset's pages of faults, of which each is read at most once."""

    def __init__(self, chain: Chain[Any]) -> None:
        self._chain = chain
        # None stands for a page that is gone or damaged.
        self._pages: dict[str, Changes | None] = {}

    def load(self, carry: Carry) -> dict[str, Fault]:
        """The open faults. A page that cannot be read is a fault of its own."""
        changes: Changes = {}
        for page, lines in zip(carry.pages, self._read(carry), strict=True):
            changes |= lost(page.name, int(page.name[:10]), page.written_at, carry) if lines is None else lines
        return applied({}, changes | dict.fromkeys(carry.closed) | {fault.id: fault for fault in carry.faults})

    def store(self, carry: Carry, faults: Faults, position: int, moment: datetime) -> Carry:
        """The carry with these faults in place of its own. Any new page is written first."""
        pages, contents = list(carry.pages), [lines or {} for lines in self._read(carry)]
        stale = any(moment - page.written_at > _REFRESH for page in pages)
        if stale or self.missing(carry) or sum(map(len, contents)) > 2 * len(faults):
            pages, contents = [], []
        paged: Changes = {}
        for lines in contents:
            paged |= lines
        newer: Changes = {name: None for name in paged.keys() - faults.keys() if paged[name]}
        newer |= {
            name: fault for name, fault in faults.items() if fault is not (old := paged.get(name)) and fault != old
        }
        if len(newer) > _CARRIED or sum(len(fault.rules) for fault in newer.values() if fault) > _CARRIED_RULES:
            # A check's start is mostly closed by the very next object, so it is not worth a page unless it is large.
            brief = [each for each in newer.values() if each and each.kind == "running" and each.position == position]
            kept: Changes = {each.id: each for each in brief if len(each.rules) <= _CARRIED_RULES}
            spilled = {name: fault for name, fault in newer.items() if name not in kept}
            while pages and pages[-1].lines < min(_GROWTH * len(spilled), _LARGEST_PAGE - len(spilled)):
                pages.pop()
                spilled = contents.pop() | spilled
            needed = (item for item in spilled.items() if item[1] or any(item[0] in lines for lines in contents))
            while lines := dict(islice(needed, _LARGEST_PAGE)):
                pages.append(self._write(lines, position, moment))
            newer = kept
        closed = tuple(sorted(name for name, fault in newer.items() if fault is None))
        carried = tuple(fault for fault in newer.values() if fault)
        return carry.model_copy(update={"faults": carried, "closed": closed, "pages": tuple(pages)})

    def missing(self, carry: Carry) -> list[str]:
        """The paths of the pages that are gone or damaged."""
        return [self._path(page) for page, lines in zip(carry.pages, self._read(carry), strict=True) if lines is None]

    def _read(self, carry: Carry) -> list[Changes | None]:
        if wanted := [page for page in carry.pages if page.name not in self._pages]:
            for page, data in zip(wanted, self._chain.store.read([self._path(page) for page in wanted]), strict=True):
                sound = data is not None and page.name.endswith(sha256(data).hexdigest())
                self._pages[page.name] = _parsed(data) if data and sound else None
        return [self._pages[page.name] for page in carry.pages]

    def _write(self, lines: Changes, position: int, moment: datetime) -> FaultPage:
        text = (
            f'"{name}"' if each is None else each.model_dump_json(exclude_defaults=True) for name, each in lines.items()
        )
        data = gzip.compress("\n".join(text).encode() + b"\n", compresslevel=3, mtime=0)
        page = FaultPage(name=f"{position:010d}-{sha256(data).hexdigest()}", lines=len(lines), written_at=moment)
        self._chain.store.claim(self._path(page), data)
        self._pages[page.name] = lines
        return page

    def _path(self, page: FaultPage) -> str:
        return f"{layout.chain_folder(layout.FAULTS, self._chain.key)}/{page.name}.jsonl.gz"


@lru_cache(maxsize=16)
def _parsed(data: bytes) -> Changes:
    return dict(map(_line, gzip.decompress(data).splitlines()))


def _line(line: bytes) -> tuple[str, Fault | None]:
    """A line holds a fault, or the id of one that was closed."""
    if line.startswith(b'"'):
        return line[1:-1].decode(), None
    fault = Fault.model_validate_json(line)
    return fault.id, fault
