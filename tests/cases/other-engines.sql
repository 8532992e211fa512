-- MyISAM tables become InnoDB, and their changes survive a rollback as they do at the source.
-- schema
CREATE TABLE plain (id INT PRIMARY KEY, word CHAR(3), bits BIT(9)) ENGINE = MyISAM ROW_FORMAT = FIXED;
CREATE TABLE unkeyed (n INT) ENGINE = MyISAM;
CREATE TABLE safe (id INT PRIMARY KEY);
-- changes
INSERT INTO plain VALUES (1, 'a', 257), (2, 'b', 1);
START TRANSACTION;
INSERT INTO unkeyed VALUES (1), (1);
ROLLBACK;
UPDATE plain SET word = 'c' WHERE id = 2;
CREATE TABLE later (id INT PRIMARY KEY) ENGINE 'MyISAM';
INSERT INTO later VALUES (1);
ALTER TABLE safe ENGINE = MyISAM;
INSERT INTO safe VALUES (1);
DELETE FROM unkeyed LIMIT 1;
