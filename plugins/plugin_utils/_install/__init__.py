"""Jobs, our toolchains and their lock files."""
