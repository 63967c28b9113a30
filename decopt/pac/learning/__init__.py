"""The learner: what it asks for, what it counts, and what that proves."""
