"""MONAI's trainer and evaluator, with rfseg's handlers, inferers and fast execution path."""
