"""What the user wants: the inventory, checked and in one spelling."""
