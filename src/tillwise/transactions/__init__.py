"""Read transaction lines into shards of baskets."""
