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
SET NAMES gbk;
CREATE TABLE `水火` (`火水` INT PRIMARY KEY COMMENT '水火');
INSERT INTO `水火` VALUES (1);
RENAME TABLE `水火` TO `火水`;
INSERT INTO `火水` VALUES (2);
