-- An index that the server made for a foreign key goes away at the target when it does at the source.
-- schema
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE named (id INT PRIMARY KEY, p INT, q INT, x INT, CONSTRAINT fk_p FOREIGN KEY (p) REFERENCES parent (id), KEY (x), CONSTRAINT fk_q FOREIGN KEY (q) REFERENCES parent (id) ON DELETE CASCADE);
CREATE TABLE unnamed (p INT, q INT, r INT, KEY by_r (r), FOREIGN KEY (p) REFERENCES parent (id), FOREIGN KEY (q) REFERENCES parent (id), FOREIGN KEY (r) REFERENCES parent (id));
-- changes
INSERT INTO parent VALUES (1), (2), (3);
INSERT INTO named VALUES (1, 1, 1, 1), (2, 1, 2, 2), (3, 1, 3, 3), (4, 1, 3, 4);
ALTER TABLE named ADD UNIQUE together (p, x);
ALTER TABLE named DROP FOREIGN KEY fk_q;
ALTER TABLE named ADD CONSTRAINT fk_again FOREIGN KEY (q) REFERENCES parent (id) ON DELETE SET NULL;
ALTER TABLE named ADD KEY late (x, id);
ALTER TABLE unnamed ADD UNIQUE (p), ADD KEY (r, q);
INSERT INTO unnamed VALUES (1, 1, 1);
DELETE FROM parent WHERE id = 2;
