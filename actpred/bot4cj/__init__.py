"""The .mt script format of bot4cj robots."""
