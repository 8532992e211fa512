-- A FLOAT's default keeps the digits that SHOW CREATE TABLE leaves out.
-- schema
CREATE TABLE readings (id INT PRIMARY KEY, f FLOAT DEFAULT 3.1415927, g FLOAT NOT NULL DEFAULT -1.0000001, h FLOAT(9,3) DEFAULT 123456.789, slip DECIMAL(10.2));
-- changes
ALTER TABLE readings ADD other_slip DECIMAL(12.2);
SET SESSION binlog_row_image = 'MINIMAL';
INSERT INTO readings (id) VALUES (1);
