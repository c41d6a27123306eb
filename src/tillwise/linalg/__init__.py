"""Dense and sparse linear algebra that the engines share."""
