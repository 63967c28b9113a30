"""What a model class is, its divergences, and how it compiles to a program."""
