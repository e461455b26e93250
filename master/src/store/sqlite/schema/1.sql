CREATE TABLE master (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    epoch INTEGER NOT NULL,
    last_jid INTEGER NOT NULL DEFAULT 0,
    -- The sum of jobs.bytes, kept by the triggers below.
    job_bytes INTEGER NOT NULL DEFAULT 0
) STRICT;

-- An id has at most one key that is accepted, pending or rejected, and one that is denied.
CREATE TABLE agents (
    id TEXT NOT NULL PRIMARY KEY,
    state TEXT NOT NULL,
    key BLOB NOT NULL,
    grains BLOB NOT NULL DEFAULT x'',
    version TEXT NOT NULL DEFAULT '',
    last_seen INTEGER,
    clock_skew INTEGER
) STRICT;

CREATE TABLE denied (id TEXT NOT NULL PRIMARY KEY, key BLOB NOT NULL) STRICT;

CREATE TABLE mine (
    agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    function TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (agent, function)
) STRICT;

CREATE TABLE jobs (
    jid INTEGER PRIMARY KEY,
    function TEXT NOT NULL,
    rollout INTEGER NOT NULL DEFAULT 0,
    phase TEXT NOT NULL DEFAULT 'running',
    -- Seconds since 1970; null while any target is open.
    finished INTEGER,
    bytes INTEGER NOT NULL DEFAULT 0,
    -- For a job that an agent began: its ticket and its id.
    origin TEXT,
    request BLOB NOT NULL
) STRICT;

CREATE INDEX jobs_by_end ON jobs (finished);
CREATE INDEX rollouts ON jobs (jid) WHERE rollout;
CREATE UNIQUE INDEX jobs_by_origin ON jobs (origin) WHERE origin IS NOT NULL;

CREATE TRIGGER job_measured AFTER UPDATE OF bytes ON jobs BEGIN
    UPDATE master SET job_bytes = job_bytes + new.bytes - old.bytes;
END;

CREATE TRIGGER job_removed AFTER DELETE ON jobs BEGIN
    UPDATE master SET job_bytes = job_bytes - old.bytes;
END;

CREATE TABLE targets (
    jid INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    agent TEXT NOT NULL,
    -- Set once the job has been sent.
    seat INTEGER,
    accepted INTEGER NOT NULL DEFAULT 0,
    -- Seconds that the agent has asked to be waited for, as for a reboot.
    absence INTEGER NOT NULL DEFAULT 0,
    outcome TEXT,
    -- The agent's report, which a lost target may get after its outcome.
    ending TEXT,
    retcode INTEGER,
    outputter TEXT,
    note TEXT,
    length INTEGER,
    file TEXT,
    body BLOB,
    PRIMARY KEY (jid, agent)
) STRICT;

CREATE INDEX targets_by_file ON targets (file) WHERE file IS NOT NULL;
