"""The search for the words that a text was meant as.

It is a noisy channel, scored in powers of ten. A reading scores the frequency of its words and their fit with
their neighbours, less the cost of the disguise. The text as it was typed is one of the readings.

    regions   which parts of a text are odd enough to search
    lattice   every word that each part of a region could be, from `walk` and `typos`
    honest    how likely a word is just as it was typed
    survey    those readings that one guard may use, and whether any has a chance
    path      the best path through the lattice, given its `surroundings`
    oddities  what remains doubtful
    search    all of that for one text, within a `budget`
"""
