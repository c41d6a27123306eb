"""`demo`: every command on synthetic data."""
