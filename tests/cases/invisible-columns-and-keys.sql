-- Invisible columns, invisible indexes and generated invisible primary keys are carried like any other.
-- schema
CREATE TABLE veiled (id INT PRIMARY KEY, secret INT INVISIBLE DEFAULT 7, code INT NOT NULL, UNIQUE KEY uk_code (code) INVISIBLE);
SET SESSION sql_generate_invisible_primary_key = ON;
CREATE TABLE given_before (word CHAR(3));
-- changes
INSERT INTO veiled VALUES (1, 1), (2, 2);
UPDATE veiled SET secret = 8, code = 3 WHERE id = 2;
UPDATE veiled SET code = 2 WHERE id = 1;
ALTER TABLE veiled ALTER COLUMN code SET INVISIBLE, ALTER INDEX uk_code VISIBLE;
SET SESSION sql_generate_invisible_primary_key = ON;
CREATE TABLE given_later (word CHAR(3));
INSERT INTO given_before VALUES ('a'), ('a'), ('b');
INSERT INTO given_later SELECT * FROM given_before;
CREATE TABLE given_selected AS SELECT word FROM given_before;
DELETE FROM given_before WHERE my_row_id = 2;
UPDATE given_later SET word = 'c' WHERE my_row_id = 2;
ALTER TABLE given_later ADD n INT FIRST;
UPDATE given_later SET n = my_row_id;
SET SESSION sql_generate_invisible_primary_key = OFF;
ALTER TABLE given_selected DROP PRIMARY KEY, DROP COLUMN my_row_id;
DELETE FROM given_selected LIMIT 1;
