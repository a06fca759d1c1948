---
# Not `main`, for the reason given in the role serve.
argument_specs:
  gateway:
    short_description: The gateway
    description: For the hosts of the group `llm_gateway`.
    options:
      llm_gateway_api_key:
        description: The key that clients give, by default that host's `llm_api_key`. There must be one.
      llm_gateway_listen:
        default: 0.0.0.0
        description: An IP address.
      llm_gateway_port:
        type: int
        default: 4000
        description: Any port, 443 too.
      llm_gateway_tls_certificate:
        description: The certificate chain, as a PEM file on that host outside `/home`, `/root` and `/tmp`.
      llm_gateway_tls_key:
        description: Its private key, likewise.
