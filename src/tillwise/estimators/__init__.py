"""The engines behind scikit-learn's interface."""
