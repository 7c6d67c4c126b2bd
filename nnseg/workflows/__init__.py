"""One module for each command: its public Python function, from files to files."""
