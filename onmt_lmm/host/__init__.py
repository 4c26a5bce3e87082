"""All contact with OpenNMT-py. `patches.py` lists the names we replace."""
