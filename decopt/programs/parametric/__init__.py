"""The DEC of a function on a box: cutting planes, and branch and bound."""
