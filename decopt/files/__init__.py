"""Tables and saved results, in and out."""
