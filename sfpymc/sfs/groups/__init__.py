"""The halo-based group finder, which tells central galaxies from satellites."""
