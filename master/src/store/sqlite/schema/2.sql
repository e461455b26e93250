-- The last event stored from each run of a master, as event_marks has for agents.
CREATE TABLE master_marks (
    run INTEGER PRIMARY KEY,
    sequence INTEGER NOT NULL,
    position INTEGER NOT NULL
) STRICT;

-- The id that a token let in, so that a new key does not bring a deleted device back.
ALTER TABLE token_uses ADD COLUMN id TEXT;
CREATE INDEX token_uses_by_id ON token_uses (token, id);
CREATE INDEX tokens_by_end ON tokens (expires);

-- SQLite checks the shape of its pages and not what they hold. These are CRC-32s of what must not
-- be used if it is damaged; a row from format 1 has none.
ALTER TABLE agents ADD COLUMN checksum INTEGER;
ALTER TABLE agents ADD COLUMN grains_checksum INTEGER;
ALTER TABLE mine ADD COLUMN checksum INTEGER;
ALTER TABLE jobs ADD COLUMN checksum INTEGER;
ALTER TABLE targets ADD COLUMN checksum INTEGER;
ALTER TABLE events ADD COLUMN checksum INTEGER;
ALTER TABLE reactions ADD COLUMN checksum INTEGER;

-- Each returner's place in the event log, and how many events it has lost or been spared.
CREATE TABLE returners (
    feed TEXT PRIMARY KEY,
    cursor INTEGER NOT NULL,
    dropped INTEGER NOT NULL
) STRICT;
