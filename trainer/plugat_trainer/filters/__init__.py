"""Fitting the two parts that hold a filter's texts. Both learn from the frozen model, so need no labels.

corpus        the texts and words that they learn from, with the model's answers
span_network  training the span scorer
spans         fitting when a span holds its text
review        finding the harmful words, and fitting when a reading holds its text
bars          the bar that keeps false alarms to a rate
"""
