-- Rows that do not fit the definition that the binlog has shown stop the pipeline.
-- says: is not as DDL in the binlog has left it
-- schema
CREATE TABLE items (id INT PRIMARY KEY, n INT);
-- changes
SET SESSION sql_log_bin = 0;
ALTER TABLE items MODIFY n INT UNSIGNED;
SET SESSION sql_log_bin = 1;
INSERT INTO items VALUES (1, 4294967295);
