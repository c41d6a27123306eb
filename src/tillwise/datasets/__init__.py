"""Seeded synthetic data for the demo, tests and benchmarks."""
