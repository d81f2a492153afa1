"""What bundles, commands and notebooks all call."""
