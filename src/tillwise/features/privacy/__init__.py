"""What the shareable files may hold: no identifier, contact detail or rare personal value."""
