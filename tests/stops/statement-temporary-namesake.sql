-- A logged temporary table that hides a synced one stops the pipeline before its DDL can be mistaken.
-- says: logged as a statement
-- schema
CREATE TABLE items (id INT PRIMARY KEY);
INSERT INTO items VALUES (1);
-- changes
SET SESSION binlog_format = 'STATEMENT';
CREATE TEMPORARY TABLE items (n INT);
TRUNCATE items;
