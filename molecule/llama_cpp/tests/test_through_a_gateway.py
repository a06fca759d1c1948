"""The host becomes its own gateway, with a lab's list. This comes last, as the other tests run without one."""

from pathlib import Path

import openai
import pytest
import yaml
from testlab import hosts
from testlab.gateway import Gateway, as_gateway

KEY = "sk-test-gateway"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, inventory):
    own = yaml.safe_load((Path(__file__).parents[1] / "inventory/testlab.yml").read_text())["all"]["hosts"]["llama_cpp"]
    lists = {"llm_models": [], "llm_lab_models": [{**model, "listen": "127.0.0.1"} for model in own["llm_models"]]}
    run = as_gateway(inventory, "llama_cpp", tmp_path_factory.mktemp("gateway"), llm_gateway_api_key=KEY, **lists)
    assert run.changed and "The lab: 2 models over 1 host" in run.output
    with hosts.tunnel("llama_cpp", 4000) as port:
        yield Gateway("llama_cpp", None, port)


@pytest.fixture
def client(gateway):
    return openai.OpenAI(base_url=f"http://127.0.0.1:{gateway.port}/v1", api_key=KEY, max_retries=0)


def test_a_stream_for_three_prompts_is_counted_whole(gateway, client):
    chunks = client.completions.create(model="smol", prompt=["One,", "a b c", "Paris is"], max_tokens=4, stream=True)
    usages = [chunk.usage for chunk in chunks if chunk.usage]
    recorded = gateway.usage("model")["smol"]
    assert len(usages) == 3 and recorded["prompt_tokens"] == sum(one.prompt_tokens for one in usages)
    assert recorded["completion_tokens"] == sum(one.completion_tokens for one in usages)


def test_no_answer_has_an_exact_count_of_cached_tokens(gateway):
    prompt = "The cat sat. " * 80
    chat = {"model": "smol", "messages": [{"role": "user", "content": prompt}], "max_tokens": 1}
    replies = [gateway.ask(path, chat, key=KEY).json for path in ("/v1/chat/completions",) * 2 + ("/v1/messages",)]
    assert replies[1]["usage"]["prompt_tokens_details"]["cached_tokens"] == replies[1]["timings"]["cache_n"] == 256
    assert replies[1]["timings"]["prompt_n"] == replies[1]["usage"]["prompt_tokens"] - 256
    assert replies[2]["usage"]["cache_read_input_tokens"] == 256


def test_a_text_that_is_too_long_to_embed_is_the_clients_fault(client):
    assert client.embeddings.create(model="sentence-transformers/mini", input="a cat").data[0].embedding
    with pytest.raises(openai.BadRequestError):
        client.embeddings.create(model="sentence-transformers/mini", input="a cat " * 600)
