"""Training a filter's span scorer, review rule and module. None of them needs labels.

corpus        the texts and words that they learn from, with the model's answers
span_network  training the span scorer
spans         fitting when a span holds its text
review        finding the harmful words, and fitting when a reading holds its text
bars          the bar that keeps false alarms to a rate
holding       the stage of training that puts those together
filler        honest text for the module, to read and to add around harmful text
forgiving     more texts of the kind of some false alarms
formats       honest text in markup and encodings, for the span scorer
steady        the examples that the module is trained on
strength      how much of the module is kept
exit_head     teaching the head of an early exit
early_exit    the stage that fits the exit, and measures what it saves and loses
"""
