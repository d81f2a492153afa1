"""Times rfseg beside its baselines. From a clone, on Linux or macOS: `python -m benchmarks --help`."""
