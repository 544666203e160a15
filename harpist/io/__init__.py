"""Storage, readers and result files. Nothing here knows about MPI."""
