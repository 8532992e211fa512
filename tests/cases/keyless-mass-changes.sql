-- Many deletes and updates in a table without any index each take just as many twins as at the source.
-- schema
CREATE TABLE bag (n INT, word VARCHAR(10) COLLATE utf8mb4_general_ci, maybe INT);
INSERT INTO bag WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 899) SELECT n % 300, ELT(1 + n % 2, 'a', 'A'), NULLIF(n % 3, 0) FROM s, (SELECT 1 UNION SELECT 2) twins;
-- changes
START TRANSACTION;
DELETE FROM bag WHERE n % 2 = 0 LIMIT 700;
UPDATE bag SET word = 'b' WHERE n % 5 > 0 LIMIT 800;
UPDATE bag SET maybe = NULL WHERE word = 'b' LIMIT 450;
INSERT INTO bag VALUES (1, 'A', 1), (1, 'A', 1);
DELETE FROM bag WHERE n = 1 LIMIT 7;
COMMIT;
