"""Fit Khutlang's two-class classifiers, and combine their posteriors."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import expit, logit
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from smearscope.analysis.bacilli.methods import ObjectClassifier, PixelClassifier, Rule

Posterior = Callable[[np.ndarray], np.ndarray]  # rows in, each one's chance of being a bacillus out
_RULES: dict[Rule, Callable] = {
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
    "maximum": np.max,
    "product": np.prod,
}
_PNN_NEIGHBOURS = 400  # further patterns add next to nothing to the sum


def fit(
    name: PixelClassifier | ObjectClassifier,
    rows: np.ndarray,
    truth: np.ndarray,
    setting: float = 1,
) -> Posterior:
    """Fit a classifier. `setting` is k for kNN, the kernel's width for a PNN, or the SVM's cost."""
    if name == "linear":
        line = LinearRegression().fit(rows, truth)
        return lambda query: expit(8 * (line.predict(query) - 0.5))
    if name == "svm":
        machine = SVC(C=setting).fit(rows, truth)
        return lambda query: expit(2 * machine.decision_function(query))
    estimator = {
        "bayes": GaussianNB,
        "logistic": partial(LogisticRegression, C=100, max_iter=500),
        "quadratic": partial(QuadraticDiscriminantAnalysis, reg_param=1e-5, tol=1e-9),
        "knn": partial(KNeighborsClassifier, int(setting)),
        "pnn": partial(
            KNeighborsClassifier, min(_PNN_NEIGHBOURS, len(rows)), weights=partial(kernel, setting)
        ),
    }[name]().fit(rows, truth)
    return lambda query: estimator.predict_proba(query)[:, 1]


def kernel(width: float, distances: np.ndarray) -> np.ndarray:
    """Return Gaussian weights, scaled so that those of a distant query do not all vanish."""
    return np.exp((distances.min(axis=1, keepdims=True) ** 2 - distances**2) / (2 * width**2))


def combine(posteriors: Sequence[np.ndarray], rule: Rule) -> np.ndarray:
    """Combine posteriors by applying the rule to each class, and making the results sum to one."""
    chances = np.clip(posteriors, 1e-9, 1 - 1e-9)
    bacillus, other = (_RULES[rule](each, axis=0) for each in (chances, 1 - chances))
    return bacillus / (bacillus + other)


def log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(np.clip(chances, 1e-4, 1 - 1e-4))
