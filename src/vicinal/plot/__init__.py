"""Pictures of how nearest neighbours decide.

Each function draws on the Matplotlib axes passed as ``ax``, or on a new figure, and returns the
axes. Classes differ in both colour and marker, so that none is told apart by colour alone.
"""

from vicinal.plot._curve import k_curve
from vicinal.plot._neighbors import neighbors
from vicinal.plot._regions import decision_regions
from vicinal.plot._tree import tree_search

__all__ = ["decision_regions", "k_curve", "neighbors", "tree_search"]
