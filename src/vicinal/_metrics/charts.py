from vicinal._metrics.transforms import Transform as Chart
from vicinal._metrics.transforms import Transformed as Placed
from vicinal._metrics.transforms import stacked, unchanged

__all__ = ["Chart", "Placed", "stacked", "unchanged"]
