-- A tree is the hash by which the archive in state_dir/releases knows it.
CREATE TABLE releases (
    name TEXT NOT NULL PRIMARY KEY,
    tree BLOB NOT NULL,
    created INTEGER NOT NULL,
    user TEXT NOT NULL,
    comment TEXT NOT NULL
) STRICT;

CREATE TABLE default_releases (
    place INTEGER PRIMARY KEY,
    label TEXT NOT NULL,
    name TEXT NOT NULL
) STRICT;

CREATE TABLE device_releases (
    agent TEXT NOT NULL PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    name TEXT NOT NULL
) STRICT;

CREATE TABLE pins (
    agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    jid INTEGER NOT NULL,
    tree BLOB NOT NULL,
    joins TEXT,
    lost INTEGER,
    PRIMARY KEY (agent, jid)
) STRICT;
