"""Screen a batch before it is loaded, with no rules.

A batch becomes statistics, signals compare those with the source's baseline, and the verdict is an ordinary task run.
"""
