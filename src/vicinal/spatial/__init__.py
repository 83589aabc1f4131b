"""SciPy's kd-tree interface, on vicinal's searches.

Change ``from scipy.spatial import KDTree`` to ``from vicinal.spatial import KDTree``.
"""

from vicinal.spatial._kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
