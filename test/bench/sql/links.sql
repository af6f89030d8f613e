-- A table in which one row's fate can hang on the next: by a unique value, or by a foreign key.
CREATE TABLE links (id int PRIMARY KEY, place int UNIQUE, parent_id int REFERENCES links);
CREATE INDEX ON links (parent_id);
INSERT INTO links SELECT i, i FROM generate_series(1, :length) i;
SELECT loadguard.register('links');
