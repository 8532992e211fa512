-- A statement that names only a view, and so reaches a synced table unseen, stops the pipeline.
-- says: logged as a statement
-- schema
CREATE TABLE counters (id INT PRIMARY KEY, n INT NOT NULL);
CREATE VIEW seen AS SELECT * FROM counters;
-- changes
SET SESSION binlog_format = 'STATEMENT';
INSERT INTO seen VALUES (1, 1);
