-- Rows are found by whichever key the table has at the time, and newly numbered rows get the source's numbers.
-- schema
CREATE TABLE shifting (a INT NOT NULL, b INT NOT NULL, c INT);
CREATE TABLE numbered (word CHAR(1));
CREATE TABLE stepped (word CHAR(1) PRIMARY KEY);
-- changes
INSERT INTO shifting VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3);
ALTER TABLE shifting ADD UNIQUE (b), ADD UNIQUE (c);
UPDATE shifting SET a = 1 WHERE b = 2;
ALTER TABLE shifting ADD PRIMARY KEY (c, a);
UPDATE shifting SET c = 4 WHERE b = 3;
ALTER TABLE shifting DROP PRIMARY KEY, DROP INDEX b;
UPDATE shifting SET b = 0;
ALTER TABLE shifting CHANGE a b INT NOT NULL, CHANGE b a INT NOT NULL FIRST;
ALTER TABLE shifting DROP c;
DELETE FROM shifting WHERE b = 1 LIMIT 1;
INSERT INTO numbered VALUES ('a'), ('b'), ('c'), ('d');
ALTER TABLE numbered COMMENT = 'ends the current batch';
UPDATE numbered SET word = 'z' WHERE word = 'a';
ALTER TABLE numbered ADD id INT AUTO_INCREMENT PRIMARY KEY;
DELETE FROM numbered WHERE id = 2;
INSERT INTO stepped VALUES ('b'), ('a');
SET SESSION auto_increment_increment = 5, auto_increment_offset = 3;
ALTER TABLE stepped ADD id INT AUTO_INCREMENT UNIQUE;
