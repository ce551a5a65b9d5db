"""What every part builds on: names, text, times, scores, credentials, and what may be recorded."""
