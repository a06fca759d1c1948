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
        description: The key of the admin `default`, by default that host's `llm_api_key`. There must be one, or
          a user.
      llm_gateway_users:
        type: list
        description: People with keys of their own. Each has `name`, and `key` or `key_sha256`. The other keys are
          `group`, `models`, `max_requests`, `requests_per_minute`, `tokens_per_day`, `priority`, `shares_cache`,
          `expires`, `admin` and `metrics_only`.
      llm_gateway_groups:
        type: list
        description: Each has `name`, and settings of a user. They hold for each member alone, and a member's own
          win.
      llm_alert_webhook:
        type: str
        description: An address that gets a JSON object with `text` when something has gone down, and when it is
          back.
      llm_gateway_usage_days:
        type: int
        description: How long records of usage are kept.
        default: 90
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
