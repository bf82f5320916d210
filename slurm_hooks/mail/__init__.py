"""Mail to users, and the idle guard that depends on it."""
