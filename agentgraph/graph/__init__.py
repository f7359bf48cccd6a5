"""Communication graphs, and distributions over them."""
