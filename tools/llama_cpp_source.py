"""`llama_cpp_source.py UV TARGET` fetches the pinned source of llama.cpp, as a host does."""

import sys
from pathlib import Path

from ansible_collections.gpulab.llm.plugins.module_utils._apply.scripts import fetch_source
from ansible_collections.gpulab.llm.plugins.plugin_utils._engines.llama_cpp.variants import VENDORED_LLAMA_CPP
from ansible_collections.gpulab.llm.plugins.plugin_utils._install.toolchain import described

if __name__ == "__main__":
    fetch_source.main(sys.argv[1], Path(sys.argv[2]).absolute(), described(VENDORED_LLAMA_CPP))
