"""Files, processes, threads, progress, the CPU and the machine."""
