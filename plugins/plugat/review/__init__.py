"""The third answer: a text that a person should look at, because of what is doubtful in it.

A filter asks whether a fair reading of the text would be flagged:

letters      the letters that a reader may see in a word's signs
resemblance  the harmful word that a disguised word resembles
readings     the text with such words replaced
filter_rule  what the model makes of those readings

A model with no harmful label asks whether its label would survive the tampering that the text shows:

words        how likely it is that each word was tampered with
tamper       the text's score, from those odds
rereading    the reading of the doubtful words that is worst for the label
verdict      the slack that the label has left
rule         what a plugin stores of all that
migration    how an earlier release's rule is opened
"""
