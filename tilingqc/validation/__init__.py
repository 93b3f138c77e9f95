"""Simulation studies that measure the error rates of the verdicts and of the permutation test."""
