-- JSON differences apply with odd paths and hidden types, and when the row image has no document.
-- schema
CREATE TABLE docs (id INT PRIMARY KEY, untouched JSON, doc JSON, word VARCHAR(10) AS (doc->>'$.word'));
CREATE TABLE unkeyed (doc JSON);
-- changes
INSERT INTO docs (id, untouched, doc) VALUES (1, '[1]', JSON_OBJECT('pad', REPEAT('p', 900), 'word', 'abcdefghij', 'it''s "]', REPEAT('x', 30), 'list', JSON_ARRAY('aaaaaaaaaaaaaaaaaaaa', 2, 3, JSON_OBJECT('k', 1, 'l', 2))));
INSERT INTO unkeyed SELECT doc FROM docs;
SET SESSION binlog_row_value_options = 'PARTIAL_JSON', binlog_row_image = 'MINIMAL';
UPDATE docs SET doc = JSON_SET(doc, '$."it''s \\"]"', 1.50, '$.list[0]', DATE'2020-02-02', '$.word', 'a');
UPDATE docs SET doc = JSON_REPLACE(JSON_REMOVE(doc, '$.list[last].k', '$.list[1]'), '$.list[1]', NULL);
UPDATE docs SET doc = JSON_SET(JSON_REMOVE(doc, '$.list[2].l'), '$.list[2].new', 1, '$.list[9]', 9), id = 2;
UPDATE unkeyed SET doc = JSON_REMOVE(doc, '$.word');
UPDATE unkeyed SET doc = JSON_SET(doc, '$.list[1]', 7);
