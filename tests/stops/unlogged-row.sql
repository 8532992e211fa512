-- A change to a row that the target never got stops the pipeline, and names the row.
-- says: `id`=2
-- schema
CREATE TABLE items (id INT PRIMARY KEY, n INT);
INSERT INTO items VALUES (1, 0), (3, 0);
-- changes
SET SESSION sql_log_bin = 0;
INSERT INTO items VALUES (2, 0);
SET SESSION sql_log_bin = 1;
UPDATE items SET n = 1;
