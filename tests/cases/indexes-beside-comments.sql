-- Indexes that are built after the copy leave whole the versioned comments in and around them.
-- schema
CREATE TABLE after_column (a INT, b INT INVISIBLE, KEY (a), KEY (b) INVISIBLE);
CREATE TABLE after_key (id INT PRIMARY KEY, a INT, b INT, UNIQUE (a) INVISIBLE, KEY (b) INVISIBLE, KEY (b, a) COMMENT 'last');
-- changes
INSERT INTO after_column VALUES (1), (2), (3), (4), (5);
INSERT INTO after_key SELECT a, a, a FROM after_column;
