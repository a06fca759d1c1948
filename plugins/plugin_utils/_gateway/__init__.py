"""One OpenAI endpoint for the lab: nginx, with a script that routes by the model that a request names."""
