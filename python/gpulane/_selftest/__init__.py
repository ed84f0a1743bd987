"""`gpulane selftest`: real results on this machine's GPU, compared with NumPy's."""
