"""The rows that a check turns away: quarantines, dead letters, and a batch split into good and bad rows.
None of them is ever written to the ledger."""
