"""The column encoders. A new one is a class in its own file, listed here and in the schema.

`Ngrams` stands apart, since a search decides for each text column whether it is used.
"""

from svmith.preprocessing.encoders.cycles import Cycles
from svmith.preprocessing.encoders.missing_flags import MissingFlags
from svmith.preprocessing.encoders.numbers import Numbers
from svmith.preprocessing.encoders.one_hot import OneHot
from svmith.preprocessing.interfaces import Encoder

# Their outputs stand side by side in this order. Scalings rely on the numbers coming first.
ENCODERS: tuple[type[Encoder], ...] = (Numbers, MissingFlags, Cycles, OneHot)
