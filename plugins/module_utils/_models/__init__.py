"""What a model's own files say about it, on a disk or on the hub. No weights are read, only headers."""
