-- Cascades reach every child of a parent that was dropped and replaced under them.
-- schema
CREATE TABLE a_child (id INT PRIMARY KEY);
CREATE TABLE b_child (id INT PRIMARY KEY);
CREATE TABLE parent (id INT PRIMARY KEY);
ALTER TABLE a_child ADD FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE;
ALTER TABLE b_child ADD FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE;
-- changes
CREATE TABLE _parent_new LIKE parent;
INSERT INTO _parent_new VALUES (1), (2);
SET SESSION foreign_key_checks = 0;
DROP TABLE parent;
INSERT INTO b_child VALUES (1);
RENAME TABLE _parent_new TO parent;
SET SESSION foreign_key_checks = 1;
START TRANSACTION;
INSERT INTO b_child VALUES (2);
DELETE FROM parent WHERE id = 2;
COMMIT;
