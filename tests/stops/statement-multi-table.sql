-- A statement that writes through a join stops the pipeline, also in MIXED format and after a comment.
-- says: logged as a statement
-- schema
CREATE TABLE counters (id INT PRIMARY KEY, n INT NOT NULL);
INSERT INTO counters VALUES (1, 0);
-- changes
SET SESSION binlog_format = 'MIXED';
/* CREATE VIEW */ WITH one AS (SELECT 1 AS id) UPDATE one JOIN counters USING (id) SET n = 1;
