"""All that imports Airflow: operators, decorators, callbacks, the trigger, the plugin and the settings.

What Airflow's public interface cannot do is in `internals.py`, and nowhere else.
"""

from dq_ledger.airflow import internals

internals.do_without_a_hidden_database()
