"""What applies only to galaxies' gas: depletion times, the plane and the molecular fraction."""
