"""Theoretical and effective receptive fields of any `nn.Module`."""
