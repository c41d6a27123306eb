"""Inference of the columns that identify a line, from their headers and values together."""
