-- Text in each of the server's character sets arrives byte for byte, as a value and as what finds a row.
-- schema
SET SESSION group_concat_max_len = 100000;
SELECT CONCAT('CREATE TABLE texts (n INT, ', GROUP_CONCAT('`', character_set_name, '` VARCHAR(40) CHARACTER SET ', character_set_name, ', `', character_set_name, '_fixed` CHAR(4) CHARACTER SET ', character_set_name ORDER BY character_set_name), ')') INTO @create FROM information_schema.character_sets;
PREPARE make FROM @create;
EXECUTE make;
-- changes
SET NAMES utf8mb4 COLLATE utf8mb4_bin;
SET SESSION group_concat_max_len = 100000, sql_mode = '';
SELECT CONCAT('INSERT INTO texts VALUES (1, ', GROUP_CONCAT('CONVERT(''a''''\\\\é水表ア한Жש€🌍 '' USING ', character_set_name, '), CONVERT(''表é '' USING ', character_set_name, ')' ORDER BY character_set_name), '), (2, ', GROUP_CONCAT('_binary x''A4A2B0A1'', _binary x''0000005C'''), ')') INTO @fill FROM (SELECT CONVERT(character_set_name USING utf8mb4) COLLATE utf8mb4_bin AS character_set_name FROM information_schema.character_sets) s;
PREPARE fill FROM @fill;
EXECUTE fill;
ALTER TABLE texts COMMENT = 'ends the current batch';
UPDATE texts SET n = n + 10;
