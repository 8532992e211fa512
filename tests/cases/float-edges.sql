-- Negative zero, subnormal numbers and FLOAT(m,d) arrive bit for bit, and find their rows.
-- schema
CREATE TABLE edges (id INT PRIMARY KEY, f FLOAT, d DOUBLE, fm FLOAT(9,3), dm DOUBLE(20,10), p FLOAT(30));
CREATE TABLE unkeyed (f FLOAT, d DOUBLE, fm FLOAT(9,3), n INT);
CREATE TABLE double_keys (k DOUBLE PRIMARY KEY, n INT);
-- changes
INSERT INTO edges VALUES (1, -0e0, -0e0, 123456.789, 1234567890.0123456789, 0.1), (2, 1e-45, 5e-324, -0.001, 0.0000000001, -0.1), (3, 0, 0, 999999.9, 0.1, 1e300);
INSERT INTO unkeyed VALUES (0, 0, 0.1, 1), (-0e0, 0, 0.1, 1), (0, -0e0, 0.1, 1), (1e-45, 5e-324, 123456.789, 1);
INSERT INTO double_keys VALUES (0.1, 1), (0.1e0 + 0.2e0, 2), (0.3, 3), (-1e308, 4), (5e-324, 5), (0, 6);
ALTER TABLE edges COMMENT = 'ends the current batch';
UPDATE edges SET f = -0e0, d = -0e0 WHERE id = 3;
UPDATE unkeyed SET n = 2 WHERE CONCAT(f) = '-0';
DELETE FROM unkeyed WHERE CONCAT(d) = '-0' OR fm > 1;
DELETE FROM double_keys WHERE n IN (2, 5);
