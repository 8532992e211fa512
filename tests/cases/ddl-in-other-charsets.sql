-- Names are read in the session's character set, except in statements that the server rewrites in UTF-8.
-- schema
CREATE TABLE origin (id INT PRIMARY KEY);
-- changes
INSERT INTO origin VALUES (1);
SET NAMES latin1;
CREATE TABLE `café` AS SELECT id AS `é` FROM origin;
ALTER TABLE `café` ADD `ü` INT;
INSERT INTO `café` VALUES (2, 2);
CREATE TEMPORARY TABLE scratch (`é` INT);
CREATE TABLE `über` LIKE scratch;
INSERT INTO `über` VALUES (1);
CREATE TABLE `dropped_é` (id INT);
DROP TABLE `dropped_é`;
-- The second bytes of these two characters are a backtick and a backslash.
SET NAMES gbk;
SET @sql = CONCAT('CREATE TABLE wide (`', _gbk x'9560', '` INT PRIMARY KEY COMMENT "', _gbk x'955C', '", ', _gbk x'955C', ' INT)');
PREPARE make FROM @sql;
EXECUTE make;
INSERT INTO wide VALUES (1, 1);
