"""A folder for each source, behind the interface in `base.py`. `registry.py` lists them."""
