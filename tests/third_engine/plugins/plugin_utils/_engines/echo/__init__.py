"""A third engine, which shows how little one needs."""
