"""What each answer says, as plain data. Every output format renders these."""
