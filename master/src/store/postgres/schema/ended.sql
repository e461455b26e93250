-- Without it, deleting each key reads every target that is in line for a history.
CREATE INDEX ended_by_agent ON ended (agent);
