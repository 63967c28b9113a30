"""Matrix games: the compiled simplex and its certificates."""
