"""Refuses an ansible-core that is too old, which by itself would only warn. This has to run on any Python 3."""

from ansible.release import __version__

if tuple(map(int, __version__.split(".")[:2])) < (2, 19):
    raise SystemExit(  # Ansible would take any other error for a misspelt task
        f"Error: gpulab.llm needs ansible-core 2.19 or later, and this is {__version__}. uv installs a "
        "current one, and the Python for it: run "
        "`uv tool install --python 3.11 --with PATH_OF_THE_COLLECTION ansible-core`."
    )
