-- Emoji in labels and defaults, which SHOW CREATE TABLE cannot print, are still the same at the target.
-- schema
CREATE TABLE moods (id INT PRIMARY KEY);
-- changes
ALTER TABLE moods ADD mood ENUM('🌍', 'why?', 'plain', '🔥'), ADD tags SET('a', '🌍b'), ADD face VARCHAR(2) DEFAULT '🌍';
INSERT INTO moods (id, mood, tags) VALUES (1, 1, 3), (2, 2, 0), (3, 4, 2);
SET SESSION binlog_row_image = 'MINIMAL';
INSERT INTO moods (id) VALUES (4);
