-- The statements that both databases share do this work, for many rows at once.
DROP TRIGGER job_measured;
DROP TRIGGER job_removed;
DROP TRIGGER target_ended;
