"""`cluster`: hierarchical clustering of texts, rows or products."""
