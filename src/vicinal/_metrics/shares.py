import numpy as np

from vicinal._metrics.metric import Metric


def splits_by_column(metric: Metric) -> bool:
    return metric.splits_by_column


def distance_shares(metric: Metric, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return metric.contributions(rows, queries)
