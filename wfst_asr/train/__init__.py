"""Training HMM acoustic models."""
