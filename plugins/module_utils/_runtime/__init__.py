"""Code that stays on the host. Units and jobs run it with the system's Python, through `_main`."""
