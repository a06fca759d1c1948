---
# Written by `make reference`, from plugins/plugin_utils/_config.
# The entry is not named `main`, which Ansible would check before each run. Whatever the types, that check refuses role
# parameters that are not listed, and fails on a variable that the host does not use, quoting the lines around it.
argument_specs:
  variables:
    short_description: Makes a host one OpenAI endpoint for all models of the inventory
    description: The role reads and checks these variables itself. Use it by its name alone, with no C(tasks_from).
    options:
      llm_gateway_api_key:
        type: str
        description: The key that clients give, by default that host's `llm_api_key`. There must be one.
      llm_gateway_listen:
        type: str
        description: An IP address.
        default: 0.0.0.0
      llm_gateway_port:
        type: int
        description: Any port, 443 too.
        default: 4000
      llm_gateway_tls_certificate:
        type: str
        description: The certificate chain, as a PEM file on that host outside `/home`, `/root` and `/tmp`.
      llm_gateway_tls_key:
        type: str
        description: Its private key, likewise.
