"""What runs inside a model's unit and before it, with the system's Python."""
