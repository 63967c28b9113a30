"""PAC experimental design for contextual bandits."""
