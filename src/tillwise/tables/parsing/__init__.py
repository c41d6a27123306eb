"""Parsers for numbers, dates and ids."""
