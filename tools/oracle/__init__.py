"""Asks the pinned vLLM releases about models, without a card. See docs/contributing.md."""
