"""Finding a harmful span, whatever has been put around it.

scorer  a tiny network that says which spans are worth reading
rule    the part of a plugin: the frozen model reads those spans alone, and the two scores decide
"""
