"""The minimax regret of a finite class, bracketed from both sides, with the agent behind it."""
