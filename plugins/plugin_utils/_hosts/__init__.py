"""What a host has: its survey as typed values, and what earlier runs hold there."""
