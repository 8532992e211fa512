-- Every temporal type keeps its smallest and largest value at every precision, also as a key.
-- schema
CREATE TABLE edges (id INT PRIMARY KEY, y YEAR, d DATE, t0 TIME, t1 TIME(1), t4 TIME(4), t6 TIME(6), dt0 DATETIME, dt2 DATETIME(2), dt3 DATETIME(3), dt6 DATETIME(6), ts0 TIMESTAMP NULL, ts1 TIMESTAMP(1) NULL, ts4 TIMESTAMP(4) NULL, ts5 TIMESTAMP(5) NULL);
CREATE TABLE year_keys (y YEAR PRIMARY KEY, n INT);
CREATE TABLE mixed_keys (t TIME(2), ts TIMESTAMP(2), dt DATETIME(1), n INT, PRIMARY KEY (t, ts, dt));
CREATE TABLE unkeyed (y YEAR, d DATE, t TIME(6), dt DATETIME(6), ts TIMESTAMP(6) NULL, n INT);
-- changes
SET SESSION sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';
INSERT INTO edges VALUES (1, 1901, '0001-01-01', '-838:59:59', '-838:59:58.9', '-838:59:58.9999', '-838:59:59', '0001-01-01', '0000-01-01 00:00:00.01', '0999-12-31 23:59:59.001', '1000-01-01 00:00:00.000001', '1970-01-01 00:00:01', '1970-01-01 00:00:01.1', '2000-02-29 23:59:59.9999', '1972-02-29 00:00:00.00001');
INSERT INTO edges VALUES (2, 2155, '9999-12-31', '838:59:59', '838:59:58.9', '24:00:00.0001', '838:59:58.999999', '9999-12-31 23:59:59', '9999-12-31 23:59:59.99', '9999-12-31 23:59:59.999', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07', '2038-01-19 03:14:07.9', '2038-01-19 03:14:07.9999', '2038-01-19 03:14:07.99999');
INSERT INTO edges VALUES (3, 0, '0000-00-01', 0, 0, 0, 0, '0000-00-00 00:00:01', '0000-00-00 00:00:00.5', 0, '0069-01-01', 0, 0, 0, 0);
INSERT INTO year_keys VALUES (0, 1), ('0', 2), (1901, 3), (2155, 4), (1970, 5), (2069, 6);
UPDATE year_keys SET n = -n;
DELETE FROM year_keys WHERE n IN (-1, -4);
INSERT INTO mixed_keys SELECT a.t1, b.ts1, c.dt2, 0 FROM edges a, edges b, edges c WHERE c.id <> 2;
INSERT INTO mixed_keys VALUES ('-00:00:00.01', 0, '2021-02-31', 0), ('100:00:00', 0, '2021-00-00', 0);
INSERT INTO unkeyed SELECT y, d, t6, dt6, ts5, id FROM edges;
INSERT INTO unkeyed VALUES (NULL, '2021-02-30', '-00:00:00.5', '2021-04-31 01:01:01', NULL, 4);
ALTER TABLE edges COMMENT = 'ends the current batch';
UPDATE mixed_keys SET n = 1;
DELETE FROM mixed_keys WHERE t < 0;
UPDATE unkeyed SET n = -n;
