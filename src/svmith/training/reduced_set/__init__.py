"""Training of models with few centers: sampling, tuning on held-out rows, and calibration."""
