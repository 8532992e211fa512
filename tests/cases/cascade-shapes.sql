-- Cascades reach through several levels, into keys, around cycles and into keyless tables, and follow renames.
-- schema
SET SESSION foreign_key_checks = 0;
CREATE TABLE a_child (code VARCHAR(5), n INT, PRIMARY KEY (code, n), FOREIGN KEY (code) REFERENCES z_parent (code) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE b_grandchild (code VARCHAR(5), n INT, FOREIGN KEY (code, n) REFERENCES a_child (code, n) ON UPDATE CASCADE ON DELETE SET NULL);
CREATE TABLE z_parent (id INT PRIMARY KEY, code VARCHAR(5) UNIQUE, other INT UNIQUE);
CREATE TABLE guard (id INT PRIMARY KEY, parent_id INT, FOREIGN KEY (parent_id) REFERENCES z_parent (id));
CREATE TABLE hen (id INT PRIMARY KEY, egg_id INT, FOREIGN KEY (egg_id) REFERENCES egg (id) ON DELETE SET NULL);
CREATE TABLE egg (id INT PRIMARY KEY, hen_id INT, FOREIGN KEY (hen_id) REFERENCES hen (id) ON DELETE CASCADE);
-- changes
INSERT INTO z_parent VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3), (4, 'd', 4);
INSERT INTO a_child VALUES ('a', 1), ('A', 2), ('b', 1), ('c', 1), ('d', 1);
INSERT INTO b_grandchild SELECT * FROM a_child;
INSERT INTO guard VALUES (1, 2);
INSERT INTO hen VALUES (1, NULL), (2, NULL);
INSERT INTO egg VALUES (1, 1), (2, 2);
UPDATE hen SET egg_id = 3 - id;
ALTER TABLE guard COMMENT = 'ends the current batch';
UPDATE z_parent SET other = -other;
UPDATE z_parent SET code = 'A' WHERE id = 1;
UPDATE z_parent SET code = 'x' WHERE id = 3;
UPDATE z_parent SET code = 'c' WHERE id = 4;
DELETE FROM guard;
REPLACE INTO z_parent VALUES (2, 'b', 20);
INSERT INTO a_child VALUES ('b', 1);
DELETE FROM hen WHERE id = 1;
ALTER TABLE z_parent RENAME COLUMN code TO label, RENAME TO y_parent;
RENAME TABLE a_child TO c_child;
UPDATE y_parent SET label = 'y' WHERE id = 3;
ALTER TABLE c_child DROP FOREIGN KEY c_child_ibfk_1;
DELETE FROM y_parent WHERE id = 1;
ALTER TABLE guard ADD FOREIGN KEY (id) REFERENCES y_parent (id) ON DELETE CASCADE;
INSERT INTO guard VALUES (2, NULL), (3, NULL);
DELETE FROM y_parent WHERE id = 2;
