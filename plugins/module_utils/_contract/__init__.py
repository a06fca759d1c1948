"""What the controller and a host agree on: paths, the types that pass between them, and each stored format."""
