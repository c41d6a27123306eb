"""Writers for tables and output directories."""
