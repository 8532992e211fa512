-- Rows are found, and chunks resume, by keys of SET, ENUM, DECIMAL and wide character sets, in any order.
-- schema
CREATE TABLE set_keys (k SET('b','a','c') PRIMARY KEY, n INT);
CREATE TABLE enum_keys (id INT, k ENUM('2','1','') NOT NULL, n INT, PRIMARY KEY (id DESC, k DESC));
CREATE TABLE backwards (a VARCHAR(5) CHARACTER SET utf16, b CHAR(3) CHARACTER SET ucs2, c CHAR(2) CHARACTER SET utf32, n INT, PRIMARY KEY (c, b DESC, a));
CREATE TABLE unique_only (n INT, a DECIMAL(40,2) NOT NULL, b CHAR(3) CHARACTER SET latin1 COLLATE latin1_german2_ci NOT NULL, UNIQUE KEY (b, a));
CREATE TABLE control_keys (k CHAR(3) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT);
-- changes
INSERT INTO set_keys VALUES (0, 0), (1, 1), (2, 2), (3, 3), (4, 4), (7, 7);
INSERT IGNORE INTO enum_keys SELECT n DIV 4, n % 4, n FROM set_keys UNION SELECT 0, 'none', 9;
INSERT INTO backwards SELECT CONCAT('é''', x.n), ELT(1 + y.n % 3, 'a', 'B', '水'), ELT(1 + y.n % 2, '🌍', '\\'), x.n FROM set_keys x, set_keys y WHERE y.n < 5;
INSERT INTO unique_only SELECT n, 12345678901234567890123456789012345678 + n / 100, ELT(1 + n % 3, 'ä', 'af', 'ß') FROM set_keys;
INSERT INTO control_keys VALUES ('a', 1), ('a\t', 2), ('a\0', 3), ('', 4), ('\t', 5), ('a b', 6);
ALTER TABLE set_keys COMMENT = 'ends the current batch';
DELETE FROM set_keys WHERE n IN (0, 3);
UPDATE enum_keys SET n = n + 10;
DELETE FROM enum_keys WHERE n = 12;
DELETE FROM backwards WHERE n = 2;
UPDATE backwards SET n = -n WHERE b = '水';
DELETE FROM unique_only WHERE n IN (1, 4);
DELETE FROM control_keys WHERE n = 2;
