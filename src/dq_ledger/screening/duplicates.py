"""Count repeated rows exactly, from one field at a time."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_ONCE = pa.scalar(1)


class Duplicates:
    """Keeps only the rows that equal another in each field so far, which are soon few."""

    def __init__(self, rows: int) -> None:
        self.count = max(rows - 1, 0)
        """How many rows repeat an earlier one, in the fields so far."""
        self.rows: Any = None
        """The positions of the rows that are left; None before the first field."""
        self._groups: Any = None

    def part_by(self, values: Any) -> None:
        """Take in one more field's values, in the rows that are left."""
        codes = pc.dictionary_encode(values, null_encoding="encode")
        if self._groups is not None:
            width = pa.scalar(len(codes.dictionary), pa.int64())
            codes = pc.dictionary_encode(pc.add(pc.multiply(self._groups, width), codes.indices))
        self.count = len(codes) - len(codes.dictionary)
        # Codes and counts are both in the order of first appearance.
        repeated = pc.greater(pc.value_counts(codes.indices).field(1), _ONCE).take(codes.indices)
        self.rows = pc.indices_nonzero(repeated) if self.rows is None else self.rows.filter(repeated)
        self._groups = codes.indices.filter(repeated)
