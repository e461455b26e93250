-- Times are microseconds since 1970.
CREATE FUNCTION blob_clock() RETURNS bigint LANGUAGE sql
    AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint';

CREATE TABLE blobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    area text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- The partition that its chunks are in.
    shelf bigint NOT NULL,
    -- Drawn at random by whoever took it last, who alone may write.
    writer bigint NOT NULL,
    -- How far that writer has got. A crash that loses its chunks sets this back with them.
    reached bigint NOT NULL DEFAULT 0,
    -- The last checkpoint.
    length bigint NOT NULL DEFAULT 0,
    checksum bigint NOT NULL DEFAULT 0,
    label bytea,
    -- Set when it is published: its place in that order, and the process that did it.
    turn bigint,
    publisher bigint,
    written bigint NOT NULL DEFAULT blob_clock(),
    UNIQUE (area, name)
) WITH (fillfactor = 70);

CREATE INDEX blobs_by_shelf ON blobs (shelf);
CREATE INDEX blobs_by_turn ON blobs (area, turn) WHERE turn IS NOT NULL;

-- Shelf 0 is for what lasts. Returns and transfers fill the others one after another, and go oldest
-- first, so whole shelves fall empty and are truncated with no need for a vacuum.
CREATE TABLE blob_chunks (
    shelf bigint NOT NULL,
    blob bigint NOT NULL,
    start bigint NOT NULL,
    bytes bytea NOT NULL,
    PRIMARY KEY (blob, start, shelf)
) PARTITION BY LIST (shelf);

-- Most of it is deflated already.
ALTER TABLE blob_chunks ALTER bytes SET STORAGE EXTERNAL;

DO $$ BEGIN
    FOR shelf IN 0..12 LOOP
        EXECUTE format('CREATE TABLE blob_chunks_%s PARTITION OF blob_chunks FOR VALUES IN (%1$s)', shelf);
    END LOOP;
END $$;

CREATE TABLE blob_state (
    one bigint PRIMARY KEY CHECK (one = 1),
    -- The shelf that is being filled.
    shelf bigint NOT NULL,
    -- The last that was given out. Its lock makes blobs appear in the order of their turns.
    turn bigint NOT NULL
);

INSERT INTO blob_state VALUES (1, 1, 0);

-- Each of these is one statement to its caller, so a master that freezes holds no lock by it.

-- Writes over whatever is in its range, and keeps what lies past it, which a reader may be about to
-- ask for. False if the blob is no longer this writer's, or has lost what comes before.
CREATE FUNCTION blob_append(
    its_id bigint, its_writer bigint, at bigint, data bytea, chunk bigint
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    its_shelf bigint;
    past bigint := at + length(data);
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE blobs SET reached = greatest(reached, past), written = blob_clock()
        WHERE id = its_id AND writer = its_writer AND reached >= at RETURNING shelf INTO its_shelf;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE blob_chunks SET start = past, bytes = substr(bytes, (past - start + 1)::int)
        WHERE shelf = its_shelf AND blob = its_id AND start >= at AND start < past
            AND start + length(bytes) > past;
    DELETE FROM blob_chunks WHERE shelf = its_shelf AND blob = its_id AND start >= at AND start < past;
    INSERT INTO blob_chunks SELECT its_shelf, its_id, at + n, substr(data, n::int + 1, chunk::int)
        FROM generate_series(0, length(data) - 1, chunk) AS n;
    RETURN true;
END $$;

CREATE FUNCTION blob_remove(
    its_area text, its_name text, since bigint
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    its_id bigint;
    its_shelf bigint;
BEGIN
    DELETE FROM blobs WHERE area = its_area AND name = its_name AND written < since
        RETURNING id, shelf INTO its_id, its_shelf;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM blob_chunks WHERE shelf = its_shelf AND blob = its_id;
    RETURN true;
END $$;

-- A checkpoint never goes back. With `new_name`, it also publishes the blob. False as for an append.
CREATE FUNCTION blob_checkpoint(
    its_id bigint, its_writer bigint, new_length bigint, new_checksum bigint, new_label bytea,
    new_name text, process bigint, is_durable boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    its blobs;
    its_turn bigint;
BEGIN
    IF NOT is_durable THEN
        PERFORM set_config('synchronous_commit', 'off', true);
    END IF;
    IF new_name IS NOT NULL THEN
        UPDATE blob_state SET turn = turn + 1 RETURNING turn INTO its_turn;
    END IF;
    UPDATE blobs SET
        length = greatest(length, new_length),
        checksum = CASE WHEN new_length >= length THEN new_checksum ELSE checksum END,
        label = CASE WHEN new_length >= length THEN coalesce(new_label, label) ELSE label END
        WHERE id = its_id AND writer = its_writer AND reached >= new_length RETURNING * INTO its;
    IF its.name <> new_name THEN
        PERFORM blob_remove(its.area, new_name, 9223372036854775807);
        UPDATE blobs SET name = new_name, turn = its_turn, publisher = process, written = blob_clock()
            WHERE id = its_id;
    END IF;
    RETURN its.id IS NOT NULL;
END $$;

-- Truncates the shelves that no blob is on, and moves on from one that holds its share. It waits for
-- no lock: a shelf that is being dumped or vacuumed is left for the next time.
CREATE FUNCTION blob_reclaim(least_bytes bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    filling bigint := (SELECT shelf FROM blob_state);
    free bigint;
    total bigint := 0;
    part text;
BEGIN
    FOR candidate IN 1..12 LOOP
        part := 'blob_chunks_' || candidate;
        IF pg_relation_size(part::regclass) > 0 AND NOT EXISTS (SELECT FROM blobs WHERE shelf = candidate) THEN
            BEGIN
                EXECUTE format('LOCK TABLE %I NOWAIT', part);
                -- A blob may have been made and written since the first look.
                IF NOT EXISTS (SELECT FROM blobs WHERE shelf = candidate) THEN
                    EXECUTE format('TRUNCATE %I', part);
                END IF;
            EXCEPTION WHEN lock_not_available THEN
            END;
        END IF;
        total := total + pg_table_size(part::regclass);
        IF pg_relation_size(part::regclass) = 0 THEN
            free := coalesce(free, candidate);
        END IF;
    END LOOP;
    IF free IS NOT NULL AND pg_table_size(('blob_chunks_' || filling)::regclass) > greatest(least_bytes, total / 8) THEN
        UPDATE blob_state SET shelf = free WHERE one IN (SELECT one FROM blob_state FOR UPDATE SKIP LOCKED);
    END IF;
    RETURN true;
END $$;
