"""What a model class is, its divergences, and how it compiles to a program."""

from decopt.models.protocol import LearnableClass, ModelClass

__all__ = ["LearnableClass", "ModelClass"]
