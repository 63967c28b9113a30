"""Each kind of claim: how a result becomes one, and how a file's becomes a result again."""
