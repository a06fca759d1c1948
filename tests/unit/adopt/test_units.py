import pytest
from launches.adopting import part, read

START = "ExecStart=/usr/bin/vllm serve /m"


@pytest.mark.parametrize(
    ("lines", "files", "keys"),
    [
        (f"EnvironmentFile=-/etc/lab/a.env\nEnvironment=N=1\n{START} --seed $N", {"a.env": "N=2"}, {"args": {"seed": 2}}),
        (f"EnvironmentFile=/a.env\n{START}", {"a.env": "NCCL_A=$B # c\nexport NCCL_B=1\nNCCL_C='x y'"}, {"env": {"NCCL_A": "$B # c", "NCCL_C": "x y"}}),
        (f"Environment=NCCL_A=1\nEnvironment=\nEnvironment=NCCL_B=1 NCCL_C=1\nUnsetEnvironment=NCCL_C\n{START}", {}, {"env": {"NCCL_B": "1"}}),
        (f'Environment="T=a --seed 1"\n{START} --chat-template ${{T}}', {}, {"args": {"chat-template": "a --seed 1"}}),
        (f'Environment="T=a --seed 1"\n{START} --chat-template $T', {}, {"args": {"chat-template": "a", "seed": 1}}),
        (f"Environment=N=1\n{START} --seed=$N --port ${{P:-81}}", {}, {"args": None, "port": 8000}),
        ("Environment=N=1\nExecStart=/bin/sh -c 'vllm serve /m --seed=$N --port ${P:-81}'", {}, {"args": {"seed": 1}, "port": 81}),
        (f"{START} --chat-template 'a\\x41\\n%%$$'", {}, {"args": {"chat-template": "aA\n%$"}}),
        ("ExecStart=-@/usr/bin/vllm chat serve /m --served-model-name %p/%i", {}, {"served_names": ["lab/one"]}),
        (f"{START}/old\nExecStart=\n{START}", {}, {"model": "/m"}),
        (f"{START}/old\n[Service]\nExecStart=\n{START}", {}, {"model": "/m"}),
        (f"{START}\n[Service]\nEnvironment=NCCL_A=1", {}, {"env": {"NCCL_A": "1"}}),
        (f"Environment=N=1\n{START}/old", {"lab@.service.d/a.conf": f"[Service]\nEnvironment=N=2\nExecStart=\n{START} --seed $N", "lab@one.service.d/b.conf": "[Service]\nEnvironment=N=3"}, {"model": "/m", "args": {"seed": 3}}),
        ("Environment=N=4\nExecStart=/opt/lab/up /m", {"up": "#!/bin/sh\nexec vllm serve $1 --seed $N"}, {"name": "lab-one", "model": "/m", "args": {"seed": 4}}),
        ("[Container]\nImage=docker.io/vllm/vllm-openai\nAddDevice=nvidia.com/gpu=2\nPublishPort=81:8000\nVolume=/s:/x\nExec=/x/a", {}, {"model": "/s/a", "gpus": [2], "port": 81}),
    ],
)  # fmt: skip
def test_a_unit_by_systemds_manual(lines, files, keys):
    (model,), _ = read(f"[Service]\n{lines}", "lab@one.service", files)
    assert part(model, *keys) == tuple(keys.values())


def test_units_in_one_paste_share_nothing():
    text = f"""
        # /etc/systemd/system/one.service
        [Service]
        Environment=NCCL_A=1
        WorkingDirectory=/srv
        {START}/a
        # /etc/systemd/system/two.service
        [Unit]
        [Service]
        ExecStart=/usr/bin/llama-server -m b.gguf
        # /etc/systemd/system/one.service.d/override.conf
        [Service]
        Environment=NCCL_B=1
        [Service]
        {START}/c
    """
    assert [part(model, "name", "model", "env") for model in read(text)[0]] == [
        ("one", "/m/a", {"NCCL_A": "1", "NCCL_B": "1"}),
        ("two", "b.gguf", None),
        ("c", "/m/c", None),
    ]


def test_lines_of_a_unit_without_their_section():
    assert read(f"Environment=CUDA_HOME=/opt/cuda\n{START}")[0][0]["env"] == {"CUDA_HOME": "/opt/cuda"}


def test_a_specifier_that_has_no_value_here_is_noted():
    assert "`model` depends on %i" in read(f"[Service]\n{START}/%i", "lab@.service")[1]


def test_what_belongs_to_no_unit_is_named():
    text = f"# a.service\n[Service]\n{START}\n# b.service.d/x.conf\n[Service]\nEnvironment=NCCL_A=1\nvllm serve /b"
    (model,), notes = read(text)
    assert "env" not in model and "line 7: This is no setting" in notes
    assert "override.conf is not read" in read(f"[Service]\n{START}", "a.service", override_conf="[Service]")[1]


def test_a_unit_that_starts_an_engine_among_other_commands_is_not_called_left_out():
    assert "left out" not in read("[Service]\nExecStart=/bin/true ; /bin/vllm serve /m", "a.service")[1]
