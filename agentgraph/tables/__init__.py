"""The work behind `gate`, `ensemble` and `crowd`: recorded outputs in, combined answers out."""
