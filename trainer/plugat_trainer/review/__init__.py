"""Fitting a plugin's review rule, once its other parts are final.

words      the data's common words, and which label each speaks for
tampering  training rows with some words tampered with, and the detector that learns from them
bar        the weight of tampering, and the bar that keeps to the review rate
fitting    those stages in order
"""
