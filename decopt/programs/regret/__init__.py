"""The programs that bound minimax regret."""
