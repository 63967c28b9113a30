"""Programs over a table: the matrix game, the constrained DEC and the ratios."""
