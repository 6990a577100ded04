"""The ensemble sampler emcee, with its checkpoint and its work across MPI ranks."""
