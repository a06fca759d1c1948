---
# Written by `make reference`, from plugins/plugin_utils/_config.

# The key that clients give, by default that host's `llm_api_key`. There must be one.
# llm_gateway_api_key:

# An IP address.
llm_gateway_listen: 0.0.0.0 # noqa: var-naming[no-role-prefix]

# Any port, 443 too.
llm_gateway_port: 4000 # noqa: var-naming[no-role-prefix]

# The certificate chain, as a PEM file on that host outside `/home`, `/root` and `/tmp`.
# llm_gateway_tls_certificate:

# Its private key, likewise.
# llm_gateway_tls_key:
