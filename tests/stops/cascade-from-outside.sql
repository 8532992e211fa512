-- A foreign key that would cascade from a table that is not synced stops the pipeline.
-- says: which is not synced
-- schema
CREATE DATABASE outside_the_pairs;
CREATE TABLE outside_the_pairs.parents (id INT PRIMARY KEY);
CREATE TABLE children (id INT PRIMARY KEY);
-- changes
ALTER TABLE children ADD FOREIGN KEY (id) REFERENCES outside_the_pairs.parents (id) ON DELETE CASCADE;
