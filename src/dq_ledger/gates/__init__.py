"""Decide whether a consumer may run: policies, decisions, waivers and recovery plans.

Deciding is a function of values; the ledger, the clock and Airflow stay at the edge.
"""
