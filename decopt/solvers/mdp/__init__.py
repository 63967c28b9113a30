"""Passes over the steps of an MDP."""
