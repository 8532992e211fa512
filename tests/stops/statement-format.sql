-- DML logged as a statement stops the pipeline with a clear error, and is never skipped.
-- says: logged as a statement
-- schema
CREATE TABLE counters (id INT PRIMARY KEY, n INT NOT NULL);
-- changes
INSERT INTO counters VALUES (1, 0), (2, 0);
SET SESSION binlog_format = 'STATEMENT';
UPDATE counters SET n = n + 5 WHERE id = 1;
SET SESSION binlog_format = 'ROW';
UPDATE counters SET n = 7 WHERE id = 2;
