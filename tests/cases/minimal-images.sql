-- With MINIMAL images, unique values still move safely, defaults still apply, and clocks stay the source's.
-- schema
CREATE TABLE seats (id INT PRIMARY KEY, slot INT UNIQUE, note VARCHAR(5) DEFAULT 'none', body TEXT, touched TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), token CHAR(36) DEFAULT (UUID()));
CREATE TABLE unkeyed (a INT DEFAULT 1, b TEXT);
CREATE TABLE defaults_only (id INT PRIMARY KEY DEFAULT 7, n INT DEFAULT 8);
CREATE TABLE pairs (a INT, b INT, n INT, PRIMARY KEY (a, b));
-- changes
INSERT INTO seats (id, slot, note, body) VALUES (1, 1, 'one', 'x'), (2, 2, 'two', 'y'), (3, 3, 'three', 'z');
INSERT INTO pairs VALUES (1, 1, 1), (1, 2, 2);
ALTER TABLE seats COMMENT = 'ends the current batch';
SET SESSION binlog_row_image = 'MINIMAL';
START TRANSACTION;
UPDATE seats SET note = 'a' WHERE id = 1;
UPDATE seats SET slot = NULL WHERE id = 1;
UPDATE seats SET slot = 1, touched = touched WHERE id = 2;
UPDATE seats SET slot = 2 WHERE id = 1;
DELETE FROM seats WHERE id = 3;
INSERT INTO seats (id) VALUES (3), (4);
UPDATE seats SET body = 'late' WHERE id = 4;
INSERT INTO unkeyed (b) VALUES ('p'), ('p');
UPDATE unkeyed SET a = 2 LIMIT 1;
DELETE FROM unkeyed WHERE a = 1;
INSERT INTO defaults_only () VALUES ();
UPDATE defaults_only SET n = 9;
UPDATE pairs SET a = 2 WHERE b = 1;
UPDATE pairs SET b = 1, n = 3 WHERE a = 1;
SET SESSION binlog_row_image = 'NOBLOB';
UPDATE seats SET note = 'b', touched = touched;
SET SESSION binlog_row_image = 'FULL';
UPDATE seats SET slot = 9 WHERE id = 4;
COMMIT;
