"""One field's cells as a typed column. A value fits exactly, or not at all."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.destinations.base import ARROW_TYPES
from tidegate.model.mappings import HOLDS, Column, Kind
from tidegate.pipeline.mapping import times
from tidegate.pipeline.mapping.cells import Cells, Kinds, survives_a_double
from tidegate.pipeline.strings import NUMBER, Indexes, Mask, as_mask, fits_64_bits


def convert(column: Column, source: Cells, cells: Indexes) -> tuple[pa.Array, Mask]:
    """The values of those cells that fit, and which those are. No cell may be null."""
    kinds = source.kinds[cells]
    if column.type == "json":
        return source.tokens(cells), np.ones(len(cells), bool)
    texts, fits = source.texts(cells), (kinds & int(HOLDS[column.type])) != 0
    if column.type in ("timestamp", "date"):
        given = fits | column.fixed
        values = times.read(column, texts.filter(given), kinds[given])
        given[given] = as_mask(values.is_valid())
        return values.drop_null(), given
    if column.fixed and not fits.all():
        texts, fits = _as_declared(column, texts, kinds, fits)
    if column.type == "unknown":
        return pa.nulls(0), fits
    return (texts if fits.all() else texts.filter(fits)).cast(ARROW_TYPES[column.type]), fits


def _as_declared(column: Column, texts: pa.Array, kinds: Kinds, fits: Mask) -> tuple[pa.Array, Mask]:
    """A type that a person chose also takes the same value in another form, such as "12" or 12.0."""
    if column.type == "boolean":
        return texts, as_mask(pc.is_in(texts, pa.array(["true", "false"])))
    numeric = as_mask(pc.match_substring_regex(texts, f"^{NUMBER}$")) & (kinds != Kind.TIMESTAMP)
    if column.type == "integer":
        texts = pc.replace_substring_regex(texts, r"\.0+$", "")
        numeric &= as_mask(pc.match_substring_regex(texts, r"^-?\d+$"))
        numeric[numeric] = fits_64_bits(texts.filter(numeric))
    elif column.type == "double":
        numeric[numeric] = survives_a_double(texts.filter(numeric))
    return texts, fits | numeric
