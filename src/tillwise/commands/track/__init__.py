"""`track`: transitions between segments over time."""
