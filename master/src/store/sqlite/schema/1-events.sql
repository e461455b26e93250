
-- The newest row is never removed, so a position is never used twice.
CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    tag TEXT NOT NULL,
    -- Microseconds since 1970.
    stamp INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    -- The agent that sent it, or whose return it is.
    agent TEXT,
    -- The job that it is about, or that sent it. The job may be pruned before the event is.
    jid INTEGER,
    cause BLOB,
    data BLOB
) STRICT;

-- The size of the events up to `measured`. Pruning keeps it, so that adding an event need not.
CREATE TABLE event_log (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    measured INTEGER NOT NULL,
    bytes INTEGER NOT NULL
) STRICT;

INSERT INTO event_log VALUES (1, 0, 0);

-- The last event stored from each run of an agent's daemon.
CREATE TABLE event_marks (
    agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    run INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (agent, run)
) STRICT, WITHOUT ROWID;

CREATE TABLE rules (
    tag TEXT NOT NULL,
    file TEXT NOT NULL,
    -- Every event up to here has had its reactions recorded.
    cursor INTEGER NOT NULL,
    -- Events that left the log before the rule had read them.
    dropped INTEGER NOT NULL DEFAULT 0,
    reactions INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (tag, file)
) STRICT;

-- Reactions that have not ended, and those that have failed.
CREATE TABLE reactions (
    id INTEGER PRIMARY KEY,
    tag TEXT NOT NULL,
    file TEXT NOT NULL,
    position INTEGER NOT NULL,
    event_tag TEXT NOT NULL,
    -- The file and its id there; empty where the fault is in the whole rule, or the whole file.
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    -- The job of its latest attempt.
    jid INTEGER,
    -- Set once it has failed.
    state TEXT,
    reason TEXT,
    cause BLOB NOT NULL,
    action BLOB NOT NULL,
    event BLOB
) STRICT;

CREATE INDEX failed_reactions ON reactions (id) WHERE state IS NOT NULL;
