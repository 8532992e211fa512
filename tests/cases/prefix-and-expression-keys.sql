-- Values move between rows under keys on prefixes and expressions, which are equal where the bytes are not.
-- schema
CREATE TABLE by_prefix (k TEXT NOT NULL, n INT, PRIMARY KEY (k(3)));
CREATE TABLE by_blob (k BLOB NOT NULL, n INT, UNIQUE KEY (k(2)));
CREATE TABLE unique_prefix (id INT PRIMARY KEY, word VARCHAR(20), UNIQUE KEY (word(2)));
CREATE TABLE by_expression (id INT PRIMARY KEY, n INT, UNIQUE KEY ((n % 10)));
CREATE TABLE only_expression (n INT NOT NULL, UNIQUE KEY ((ABS(n))));
CREATE TABLE stored_key (n INT NOT NULL, k INT AS (n DIV 10) STORED PRIMARY KEY, note CHAR(3));
CREATE TABLE virtual_key (n INT NOT NULL, k INT AS (n DIV 10) VIRTUAL NOT NULL, UNIQUE KEY (k));
-- changes
INSERT INTO by_prefix VALUES ('abcd', 1), ('ABD', 2), (CONCAT('abe', REPEAT('x', 3000)), 3), ('b', 4), ('', 5), ('zzz', 6);
INSERT INTO by_blob VALUES (x'000001', 1), (x'0001', 2), (x'FF', 3), (x'FF00FF', 4);
INSERT INTO unique_prefix VALUES (1, 'aa1'), (2, 'bb2');
INSERT INTO by_expression VALUES (1, 1), (2, 2);
INSERT INTO only_expression VALUES (1), (2);
INSERT INTO stored_key (n) VALUES (10), (20), (30), (40), (50);
INSERT INTO virtual_key (n) VALUES (10), (20);
ALTER TABLE by_prefix COMMENT = 'ends the current batch';
START TRANSACTION;
UPDATE by_prefix SET k = 'abcz' WHERE n = 1;
DELETE FROM by_prefix WHERE n = 3;
UPDATE by_prefix SET k = 'ABE!' WHERE n = 2;
UPDATE by_blob SET k = x'000002' WHERE n = 1;
UPDATE unique_prefix SET word = 'cc' WHERE id = 2;
UPDATE unique_prefix SET word = 'BB1' WHERE id = 1;
UPDATE unique_prefix SET word = 'AA2' WHERE id = 2;
UPDATE by_expression SET n = 3 WHERE id = 2;
UPDATE by_expression SET n = 12 WHERE id = 1;
UPDATE by_expression SET n = 11 WHERE id = 2;
UPDATE only_expression SET n = 3 WHERE n = 1;
INSERT INTO only_expression VALUES (-1);
UPDATE stored_key SET n = 11, note = 'one' WHERE k = 1;
UPDATE stored_key SET n = 60 WHERE k = 2;
UPDATE stored_key SET n = 21 WHERE k = 3;
UPDATE stored_key SET n = n + 1;
DELETE FROM stored_key WHERE k = 4;
UPDATE virtual_key SET n = 30 WHERE n = 20;
UPDATE virtual_key SET n = 21 WHERE n = 10;
COMMIT;
