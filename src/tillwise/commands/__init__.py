"""A package for each command, and what they share."""
