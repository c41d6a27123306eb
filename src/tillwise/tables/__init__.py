"""Read files and data frames into typed columns, and write tables to files."""
