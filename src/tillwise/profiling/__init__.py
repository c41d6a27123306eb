"""Names, characteristics and associations of any segments."""
