"""The running test of whether any model of a class fits the outcomes.

``misfit`` tallies the outcomes and gives the verdict, ``evidence`` weighs a tally against one
model, and ``nearest`` finds the least evidence over a set of models. ``extents`` joins them for
each way in which ``ModelClass.extent`` can state a class, and so knows no class by name.
"""
