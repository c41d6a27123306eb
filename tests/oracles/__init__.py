"""Slow, plain versions of the methods. They import nothing from tillwise."""
