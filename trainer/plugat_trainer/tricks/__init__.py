"""Working out a disguise from evasions alone, as a cipher is broken.

letters       a first guess at what each letter becomes, by expectation maximisation
changes       from that guess to a few exact changes
learning      which evasions hide a trick, and whether what was found is one
description   a trick in plain words
teaching      the stage of training that gives them to the guard
"""
