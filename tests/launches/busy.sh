docker run -d --runtime nvidia --gpus all --ipc=host \
	-v /srv/models:/models:ro -p 127.0.0.1:8001:8000 \
	--env "HUGGING_FACE_HUB_TOKEN=hf_test_pasted" \
	vllm/vllm-openai:latest \
	--model /models/DeepSeek-R1-Distill-Llama-8B \
	--tensor-parallel-size 2 --gpu-memory-utilization 0.95 --max-model-len 1024 \
