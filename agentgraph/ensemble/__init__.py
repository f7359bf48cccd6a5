"""Ways to combine answers. Arrays in, arrays out."""
