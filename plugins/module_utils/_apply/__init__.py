"""What a run does on a host: jobs, starts, uploads and removal."""
