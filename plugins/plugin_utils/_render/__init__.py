"""Typed descriptions of services and the gateway, printed by the roles' templates."""
