"""What runs one step of a model file."""
