"""`drivers`: segments by outcome."""
