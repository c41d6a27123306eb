"""Readers that convert files and data frames to table chunks."""
