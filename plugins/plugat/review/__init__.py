"""The third answer: whether a label would survive what is doubtful in its text.

rule       what a plugin stores
detector   what the model's own states say of each token
words      how likely it is that each word was tampered with
rereading  the reading of the doubtful words that is worst for the label
verdict    the slack that the label has left, and so whether a person should look
"""
