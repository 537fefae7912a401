"""Make a trace file from files, a live server, or a pgbench run of our own."""
