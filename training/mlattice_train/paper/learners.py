"""The paper's three learners, with its settings."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

FOREST, NETWORK, SUPPORT_VECTORS = "Forest", "Neural network", "SVR"


def learner(name: str, n_features: int, seed: int) -> Any:
    """An unfitted scikit-learn estimator."""
    if name == FOREST:
        return RandomForestRegressor(
            n_estimators=100,
            max_features=min(70, n_features),
            max_depth=32,
            min_samples_split=8,
            random_state=seed,
        )
    if name == SUPPORT_VECTORS:
        return make_pipeline(StandardScaler(), SVR(C=10, gamma="auto", cache_size=1000))
    network = MLPRegressor(
        hidden_layer_sizes=(256, 128, 128, 64),
        solver="sgd",
        learning_rate_init=0.002,
        momentum=0,
        nesterovs_momentum=False,
        batch_size=80,
        max_iter=2000,
        early_stopping=True,
        validation_fraction=0.2,
        n_iter_no_change=200,
        random_state=seed,
    )
    return make_pipeline(StandardScaler(), network)


def fit_predict(
    estimator: Any, x_train: np.ndarray, y_train: np.ndarray, x_test: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Predictions for the test rows and, from a forest, each feature's importance."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(x_train, y_train)
    return estimator.predict(x_test), getattr(estimator, "feature_importances_", None)
