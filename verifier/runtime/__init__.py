"""Where work runs: backends, devices, threads and clusters, with the compile cache and the resume state."""
