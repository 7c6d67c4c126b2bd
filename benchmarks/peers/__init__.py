"""The scripts that a user would write with other tools. Each imports only what it needs, since imports are timed."""
