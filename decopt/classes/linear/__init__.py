"""Mean rewards that are linear in known features."""
