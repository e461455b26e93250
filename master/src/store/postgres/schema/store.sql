-- The tables that SQLite has, with their columns in the same order; its schema says what they mean.
-- Text that is compared or sorted is so by its bytes, as there.

CREATE TABLE master (
    one bigint PRIMARY KEY CHECK (one = 1),
    epoch bigint NOT NULL,
    last_jid bigint NOT NULL DEFAULT 0,
    job_bytes bigint NOT NULL DEFAULT 0,
    -- The position of the newest event. A sequence would leave gaps, which read as lost events.
    last_event bigint NOT NULL DEFAULT 0,
    -- Counts the coordinators' commits, so that a master notices when a failover has lost some.
    commits bigint NOT NULL DEFAULT 0
);

CREATE TABLE agents (
    id text COLLATE "C" PRIMARY KEY,
    state text NOT NULL,
    key bytea NOT NULL,
    grains bytea NOT NULL DEFAULT '',
    version text NOT NULL DEFAULT '',
    last_seen bigint,
    clock_skew bigint,
    checksum bigint,
    grains_checksum bigint,
    labels bytea,
    labels_checksum bigint
);

CREATE TABLE denied (id text COLLATE "C" PRIMARY KEY, key bytea NOT NULL);

CREATE TABLE mine (
    agent text COLLATE "C" NOT NULL REFERENCES agents ON DELETE CASCADE,
    function text COLLATE "C" NOT NULL,
    value bytea NOT NULL,
    checksum bigint,
    PRIMARY KEY (agent, function)
);

CREATE TABLE jobs (
    jid bigint PRIMARY KEY,
    function text NOT NULL,
    rollout boolean NOT NULL DEFAULT false,
    phase text NOT NULL DEFAULT 'running',
    finished bigint,
    bytes bigint NOT NULL DEFAULT 0,
    origin text COLLATE "C",
    request bytea NOT NULL,
    checksum bigint,
    remembered boolean NOT NULL DEFAULT false
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX jobs_by_end ON jobs (finished, jid);
CREATE INDEX rollouts ON jobs (jid) WHERE rollout;
CREATE UNIQUE INDEX jobs_by_origin ON jobs (origin) WHERE origin IS NOT NULL;

-- Its rows come and go with their job's. A foreign key would check each of 100,000 by itself.
CREATE TABLE targets (
    jid bigint NOT NULL,
    agent text COLLATE "C" NOT NULL,
    seat bigint,
    accepted boolean NOT NULL DEFAULT false,
    absence bigint NOT NULL DEFAULT 0,
    outcome text,
    ending text,
    retcode bigint,
    outputter text,
    note text,
    length bigint,
    file text COLLATE "C",
    body bytea,
    checksum bigint,
    PRIMARY KEY (jid, agent)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX targets_by_file ON targets (file) WHERE file IS NOT NULL;

CREATE TABLE tokens (
    hash bytea PRIMARY KEY,
    expires bigint NOT NULL,
    uses_left bigint NOT NULL,
    ids text NOT NULL,
    labels bytea
);

CREATE INDEX tokens_by_end ON tokens (expires);

CREATE TABLE token_uses (
    token bytea NOT NULL REFERENCES tokens ON DELETE CASCADE,
    key bytea NOT NULL,
    id text COLLATE "C",
    PRIMARY KEY (token, key)
);

CREATE INDEX token_uses_by_id ON token_uses (token, id);

CREATE TABLE events (
    position bigint PRIMARY KEY,
    tag text NOT NULL,
    stamp bigint NOT NULL,
    kind bigint NOT NULL,
    agent text,
    jid bigint,
    cause bytea,
    data bytea,
    checksum bigint
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE TABLE event_log (
    one bigint PRIMARY KEY CHECK (one = 1),
    measured bigint NOT NULL,
    bytes bigint NOT NULL
);

INSERT INTO event_log VALUES (1, 0, 0);

CREATE TABLE event_marks (
    agent text COLLATE "C" NOT NULL REFERENCES agents ON DELETE CASCADE,
    run bigint NOT NULL,
    sequence bigint NOT NULL,
    position bigint NOT NULL,
    PRIMARY KEY (agent, run)
);

CREATE TABLE master_marks (
    run bigint PRIMARY KEY,
    sequence bigint NOT NULL,
    position bigint NOT NULL
);

CREATE TABLE rules (
    tag text COLLATE "C" NOT NULL,
    file text COLLATE "C" NOT NULL,
    cursor bigint NOT NULL,
    dropped bigint NOT NULL DEFAULT 0,
    reactions bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tag, file)
);

CREATE TABLE reactions (
    id bigint PRIMARY KEY,
    tag text NOT NULL,
    file text NOT NULL,
    position bigint NOT NULL,
    event_tag text NOT NULL,
    source text NOT NULL,
    name text NOT NULL,
    attempt bigint NOT NULL,
    jid bigint,
    state text,
    reason text,
    cause bytea NOT NULL,
    action bytea NOT NULL,
    event bytea,
    checksum bigint
);

CREATE INDEX failed_reactions ON reactions (id) WHERE state IS NOT NULL;

CREATE TABLE returners (
    feed text COLLATE "C" PRIMARY KEY,
    cursor bigint NOT NULL,
    dropped bigint NOT NULL
);

CREATE TABLE logins (
    hash bytea PRIMARY KEY,
    backend text NOT NULL,
    name text NOT NULL,
    groups bytea NOT NULL,
    start bigint NOT NULL,
    expires bigint NOT NULL,
    checksum bigint NOT NULL
);

CREATE TABLE audit (
    position bigint PRIMARY KEY,
    stamp bigint NOT NULL UNIQUE,
    "user" text NOT NULL,
    via text NOT NULL,
    address text,
    action text NOT NULL,
    function text NOT NULL,
    args text NOT NULL,
    jid bigint,
    outcome text NOT NULL,
    detail text NOT NULL,
    bytes bigint NOT NULL,
    ids bytea NOT NULL
);

-- Only one transaction at a time writes here. A sequence would leave gaps, which look like removed rows.
CREATE FUNCTION next_audit_position() RETURNS bigint LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT coalesce(max(position), 0) + 1 FROM audit); END';
ALTER TABLE audit ALTER position SET DEFAULT next_audit_position();

CREATE INDEX audit_by_job ON audit (jid) WHERE jid IS NOT NULL;

CREATE TABLE audit_log (
    one bigint PRIMARY KEY CHECK (one = 1),
    measured bigint NOT NULL,
    bytes bigint NOT NULL
);

INSERT INTO audit_log VALUES (1, 0, 0);

CREATE TABLE shell_sessions (
    id bigint PRIMARY KEY,
    agent text NOT NULL,
    "user" text NOT NULL,
    account text NOT NULL,
    purpose bytea NOT NULL,
    what text NOT NULL,
    started bigint NOT NULL,
    ended bigint,
    outcome text NOT NULL,
    recorded bigint
);

CREATE TABLE holds (
    agent text COLLATE "C" PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    reason text NOT NULL,
    "user" text NOT NULL,
    until bigint NOT NULL
);

CREATE TABLE standings (
    agent text COLLATE "C" PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    value bytea NOT NULL
);

CREATE TABLE history (
    agent text COLLATE "C" NOT NULL,
    own boolean NOT NULL,
    jid bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (agent, own, jid)
);

CREATE TABLE ended (
    position bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    jid bigint NOT NULL,
    agent text COLLATE "C" NOT NULL
);

-- Each target of each job passes through those two, and a foreign key's check would cost as much as its row.
CREATE FUNCTION forget_history() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ended WHERE agent = OLD.id;
    DELETE FROM history WHERE agent = OLD.id;
    RETURN NULL;
END $$;

CREATE TRIGGER forget_history AFTER DELETE ON agents FOR EACH ROW EXECUTE FUNCTION forget_history();

CREATE TABLE releases (
    name text COLLATE "C" PRIMARY KEY,
    tree bytea NOT NULL,
    created bigint NOT NULL,
    "user" text NOT NULL,
    comment text NOT NULL
);

CREATE TABLE default_releases (place bigint PRIMARY KEY, label text NOT NULL, name text NOT NULL);

CREATE TABLE device_releases (
    agent text COLLATE "C" PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    name text NOT NULL
);

CREATE TABLE pins (
    agent text COLLATE "C" NOT NULL REFERENCES agents ON DELETE CASCADE,
    jid bigint NOT NULL,
    tree bytea NOT NULL,
    joins text,
    lost bigint,
    PRIMARY KEY (agent, jid)
);
