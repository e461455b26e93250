-- Packed mappings of text; null for none.
ALTER TABLE agents ADD COLUMN labels BLOB;
ALTER TABLE agents ADD COLUMN labels_checksum INTEGER;
ALTER TABLE tokens ADD COLUMN labels BLOB;
