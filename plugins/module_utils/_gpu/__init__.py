"""What NVML, /proc and /sys say about the cards and the driver."""
