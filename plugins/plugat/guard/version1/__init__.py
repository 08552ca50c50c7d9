"""The word repairs of guard version 1. Do not change what they do, and add nothing here.

A stored plugin must keep its answers, and no weights make the search in `plugat.guard.words` give exactly
these. Both versions share the tables and the repairs to characters.
"""
