"""What the commands do. `cli.py` parses their arguments."""
