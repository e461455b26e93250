CREATE TABLE holds (
    agent TEXT NOT NULL PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    reason TEXT NOT NULL,
    user TEXT NOT NULL,
    -- Seconds since 1970.
    until INTEGER NOT NULL
) STRICT;

-- How each device's state runs have left it, packed.
CREATE TABLE standings (
    agent TEXT NOT NULL PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    value BLOB NOT NULL
) STRICT;

CREATE TABLE history (
    agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    -- Whether the device began it.
    own INTEGER NOT NULL,
    jid INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (agent, own, jid)
) STRICT, WITHOUT ROWID;

-- Whether the job may change a device, and so goes into its history.
ALTER TABLE jobs ADD COLUMN remembered INTEGER NOT NULL DEFAULT 0;

-- Targets of such jobs that have ended and are not in the history yet. Writing that waits, since it
-- touches a page for every device and must not hold up a job.
CREATE TABLE ended (
    position INTEGER PRIMARY KEY,
    jid INTEGER NOT NULL,
    agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE
) STRICT;

UPDATE jobs SET remembered = 1 WHERE function GLOB 'state.*';
INSERT INTO ended (jid, agent)
    SELECT jid, agent FROM jobs JOIN targets USING (jid) JOIN agents ON id = agent
    WHERE remembered AND outcome IS NOT NULL ORDER BY jid;

CREATE TRIGGER target_ended AFTER UPDATE OF outcome ON targets
WHEN (SELECT remembered FROM jobs WHERE jid = new.jid)
    AND (old.outcome IS NOT new.outcome OR old.ending IS NOT new.ending)
BEGIN
    INSERT INTO ended (jid, agent) SELECT new.jid, id FROM agents WHERE id = new.agent;
END;
