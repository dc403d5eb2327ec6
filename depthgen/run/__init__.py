"""Where and how a dataset gets rendered: planning, resuming and the executors."""
