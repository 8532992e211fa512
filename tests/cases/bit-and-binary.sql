-- BIT keeps every width's top bit, and BINARY its padding, as a value, as a key and without a key.
-- schema
CREATE TABLE bit_keys (k BIT(64) PRIMARY KEY, one BIT(1), odd BIT(9), full_byte BIT(8));
CREATE TABLE binary_keys (k BINARY(4) PRIMARY KEY, v VARBINARY(4), nothing BINARY(0), wide BINARY(255), n INT);
CREATE TABLE varbinary_keys (k VARBINARY(4) PRIMARY KEY, n INT);
CREATE TABLE unkeyed (b BIT(64), f BINARY(3), v VARBINARY(3), n INT);
-- changes
INSERT INTO bit_keys VALUES (0, 0, 0, 0), (x'FFFFFFFFFFFFFFFF', 1, 511, 255), (x'FFFFFFFFFFFFFFFE', 1, 256, 39), (x'8000000000000000', NULL, 1, 92), (x'31', 0, 48, 48), (x'7FFFFFFFFFFFFFFF', 0, 0, 0);
INSERT INTO binary_keys VALUES ('', '', '', '', 1), (x'01', x'0100', '', x'0001', 2), (x'0120', x'2020', NULL, REPEAT(' ', 255), 3), (x'00000001', x'00', '', 'a', 4), (x'27005C', x'275C', '', 'a ', 5);
INSERT INTO varbinary_keys VALUES ('', 1), (x'00', 2), (x'0000', 3), (' ', 4), ('a', 5), ('a ', 6), ('A', 7), (x'FF', 8);
INSERT INTO unkeyed VALUES (x'FFFFFFFFFFFFFFFF', x'61', x'61', 1), (x'FFFFFFFFFFFFFFFE', x'61', x'61', 1), (1, x'6120', x'6100', 1), (1, x'61', x'61', 1);
ALTER TABLE unkeyed COMMENT = 'ends the current batch';
UPDATE bit_keys SET odd = 3 WHERE k + 0 = 18446744073709551614;
DELETE FROM bit_keys WHERE odd IN (1, 511);
UPDATE binary_keys SET n = -n WHERE n = 2;
DELETE FROM binary_keys WHERE n IN (1, 5);
DELETE FROM varbinary_keys WHERE n IN (2, 6);
DELETE FROM unkeyed WHERE b + 0 = 18446744073709551614;
UPDATE unkeyed SET n = 2 WHERE b = 1 AND v = x'61';
