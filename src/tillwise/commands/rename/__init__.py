"""`rename`: custom segment names in a saved model."""
