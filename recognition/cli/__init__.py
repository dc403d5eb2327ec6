"""Commands parse, call and print. They import torch late, so that `--help` is quick."""
