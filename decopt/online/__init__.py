"""Estimators, agents and simulation."""
