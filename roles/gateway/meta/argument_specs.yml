---
# Written by `make reference`, from plugins/plugin_utils/_config.
# All are `raw`, since Ansible's own check would print keys and refuse spellings that the plan takes.
argument_specs:
  main:
    short_description: Makes a host one OpenAI endpoint for all models of the inventory
    options:
      llm_gateway_api_key:
        type: raw
        description: The key that clients give, by default that host's `llm_api_key`. There must be one.
      llm_gateway_listen:
        type: raw
        description: An IP address.
        default: 0.0.0.0
      llm_gateway_port:
        type: raw
        description: Any port, 443 too.
        default: 4000
      llm_gateway_tls_certificate:
        type: raw
        description: The certificate chain, as a PEM file on that host outside `/home`, `/root` and `/tmp`.
      llm_gateway_tls_key:
        type: raw
        description: Its private key, likewise.
