"""Tell people what changed, through Airflow's notifiers and callbacks.

What they were told is kept in the ledger, so an alert is neither repeated nor, if it could not be sent, forgotten.
"""
