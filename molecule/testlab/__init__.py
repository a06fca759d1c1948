"""Throwaway hosts with systemd as PID 1, for the molecule scenarios and the demo."""
