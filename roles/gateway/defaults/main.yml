---
# Written by `make reference`, from plugins/plugin_utils/_config.

# The key of the admin `default`, by default that host's `llm_api_key`. There must be one, or a user.
# llm_gateway_api_key:

# People with keys of their own. Each has `name`, and `key` or `key_sha256`. The other keys are `group`, `models`,
# `max_requests`, `requests_per_minute`, `tokens_per_day`, `priority`, `shares_cache`, `expires`, `admin` and
# `metrics_only`.
# llm_gateway_users:

# Each has `name`, and settings of a user. They hold for each member alone, and a member's own win.
# llm_gateway_groups:

# An address that gets a JSON object with `text` when something has gone down, and when it is back.
# llm_alert_webhook:

# How long records of usage are kept.
llm_gateway_usage_days: 90 # noqa: var-naming[no-role-prefix]

# An IP address.
llm_gateway_listen: 0.0.0.0 # noqa: var-naming[no-role-prefix]

# Any port, 443 too.
llm_gateway_port: 4000 # noqa: var-naming[no-role-prefix]

# The certificate chain, as a PEM file on that host outside `/home`, `/root` and `/tmp`.
# llm_gateway_tls_certificate:

# Its private key, likewise.
# llm_gateway_tls_key:
