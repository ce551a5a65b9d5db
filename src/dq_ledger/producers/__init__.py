"""The calls that check data and record the results.

A check returns a report; only the operator and the command line turn it into a failure.
"""
