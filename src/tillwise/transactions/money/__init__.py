"""Which columns hold the money, and what each line is worth."""
