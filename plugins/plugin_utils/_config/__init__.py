"""The inventory, checked and in one spelling."""
