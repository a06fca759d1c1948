"""The CUDA 13 compilers on a tiny tree of llama.cpp's shape, and the result as a prebuilt archive."""

from pathlib import PurePosixPath

from testlab import hosts
from tiny_cuda_tree import TREE

HOST, LAB = "cuda13", "busy"
SPEC = {"name": "m", "model": "/srv/models/Llama-8B-Q4_K_M.gguf", "gpus": [0], "state": "stopped"}


def test_a_prebuilt_archive_is_taken_only_where_it_holds_code_for_the_card(play):
    hosts.commit(HOST, "/home/admin/fork", "v1", TREE)
    built = play(
        llm_models=[SPEC], llm_engines=[{"name": "cuda13", "source": {"git": "/home/admin/fork", "ref": "v1"}}]
    )
    assert built.changed and "for sm_86" in built.output
    folder = PurePosixPath(built.model("m")["argv"][0]).parents[1]
    checksum = hosts.check(HOST, f"sudo tar -czf /srv/built.tar.gz -C {folder} bin && sha256sum /srv/built.tar.gz")[:64]
    variants = [{"name": "cuda13", "source": {"url": "file:///srv/built.tar.gz", "sha256": checksum}}]
    assert play(llm_models=[SPEC], llm_engines=variants).changed
    hosts.check(HOST, "sudo sed -i 's/ 8.6 / 7.5 /' /etc/simulated-gpus/cards")
    assert "holds no code for compute capability 7.5" in play(llm_models=[SPEC], llm_engines=variants).output
