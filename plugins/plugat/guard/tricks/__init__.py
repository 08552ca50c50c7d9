"""Disguises that were learned from caught evasions. `plugat_trainer.tricks` learns them.

trick     a disguise as data: how it rewrites a word, and how likely each result is
words     the words that one written word can stand for
reading   which parts of a text wear a trick, and what they say
"""
