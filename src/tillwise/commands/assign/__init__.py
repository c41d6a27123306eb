"""The `assign` command: apply a saved model to new data, and test the data for drift."""
