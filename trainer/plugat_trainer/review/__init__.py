"""Fitting a plugin's review rule, once its other parts are final.

words      the data's common words, and which label each speaks for
bar        the bar that keeps to the review rate
fitting    those stages in order
"""
