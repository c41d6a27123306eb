"""Conversion of table columns to typed features."""
