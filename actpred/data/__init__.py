"""Episodes: reading, writing, checking and splitting them."""
