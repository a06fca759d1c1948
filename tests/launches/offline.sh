docker run --name gemma --gpus '"device=0,1,2,3"' -v /srv/models/gemma-3-27b-it:/model -p 127.0.0.1:8000:8000 \
  vllm/vllm-openai --model /model --dtype=half -tp 4 --max_model_len 5000
docker run --name gemma-small --gpus '"device=10"' -v /srv/models/gemma-3-1b-it:/model -p 127.0.0.1:8001:8000 \
  vllm/vllm-openai --model /model
