-- Transactions with a tagged GTID are applied once and the saved position remains usable.
-- needs: gtids
-- schema
CREATE TABLE marks (id INT PRIMARY KEY, n INT NOT NULL);
-- changes
INSERT INTO marks VALUES (1, 0);
SET SESSION gtid_next = 'AUTOMATIC:batch_a';
INSERT INTO marks VALUES (2, 0);
UPDATE marks SET n = 1 WHERE id = 1;
SET SESSION gtid_next = 'AUTOMATIC';
INSERT INTO marks VALUES (3, 0);
