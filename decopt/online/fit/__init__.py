"""The running test of whether any model of a class fits the outcomes.

``misfit`` tallies the outcomes and gives the verdict. ``evidence`` weighs a tally against a model,
and finds the least evidence over a set of them. ``extents`` joins the two for each way in which
``ModelClass.extent`` can state a class, and so knows no class by name. ``unrelated`` says what the
same tally shows once the class is refuted.
"""
