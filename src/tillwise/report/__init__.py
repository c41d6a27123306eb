"""Render a summary as one self-contained HTML page."""
