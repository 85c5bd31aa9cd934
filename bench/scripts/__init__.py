"""Whole NumPy programs. Each takes `np`, which is NumPy or Plait, and a size."""

from . import algebra, elements, fields, grids, learning
from .catalogue import SCRIPTS

__all__ = ["SCRIPTS", "algebra", "elements", "fields", "grids", "learning"]
