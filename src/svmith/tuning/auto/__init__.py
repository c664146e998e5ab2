"""The Auto estimators. Other packages use only the names that are gathered here."""

from svmith.tuning.auto.estimators import AutoSVC, AutoSVR
from svmith.tuning.auto.refits import refits
from svmith.tuning.auto.tables import encode

__all__ = ["AutoSVC", "AutoSVR", "encode", "refits"]
