"""A data set as each paper uses it."""

import numpy as np

from advrepro.datasets.dataset import Dataset


def rescale(X: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map each feature's smallest value to `low` and its largest to `high`; a constant one to 0."""
    scaled = X.astype(float)
    scaled -= scaled.min(axis=0)
    span = scaled.max(axis=0)
    scaled /= np.where(span > 0, span, 1)
    scaled *= high - low
    scaled += np.where(span > 0, low, 0)
    return scaled


def two_class(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """ALFA's view: features scaled as in the LIBSVM collection, and labels -1 and +1."""
    X = data.X.astype(float) if data.svm_range is None else rescale(data.X, *data.svm_range)
    return X, np.where(data.y == data.positive, 1, -1)


def split_rows(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The indices of training and test rows: the published split, or else a seeded 80/20 one."""
    n_rows = len(data.y)
    if data.n_train is not None:
        return np.arange(data.n_train), np.arange(data.n_train, n_rows)
    # RandomState, unlike Generator, promises the same stream in every version of numpy.
    order = np.random.RandomState(0).permutation(n_rows)
    # XGBoost must see every class, so one row of each goes to the front.
    firsts = np.unique(data.y[order], return_index=True)[1]
    order = np.concatenate([order[firsts], np.delete(order, firsts)])
    n_train = max(4 * n_rows // 5, len(firsts))
    return order[:n_train], order[n_train:]


def unit_split(data: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The trees' view: X_train, X_test as float32 in [0, 1], and y_train, y_test in 0..K-1.

    Pixels are divided by 255. Other data is rescaled by each feature's range over all rows, unless
    it lies in [0, 1] already. Class k is `np.unique(data.y)[k]`.
    """
    if data.image_shape is not None:
        X = np.divide(data.X, np.float32(255), dtype=np.float32)
    elif data.X.min() >= 0 and data.X.max() <= 1:
        X = data.X.astype(np.float32)
    else:
        X = rescale(data.X, 0, 1).astype(np.float32)
    y = np.unique(data.y, return_inverse=True)[1]
    train, test = split_rows(data)
    return X[train], X[test], y[train], y[test]
