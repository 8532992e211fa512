-- A source trigger's work arrives once, in tables with and without a key.
-- schema
CREATE TABLE orders (id INT PRIMARY KEY, n INT);
CREATE TABLE audit (order_id INT, what CHAR(6));
CREATE TRIGGER note_insert AFTER INSERT ON orders FOR EACH ROW INSERT INTO audit VALUES (NEW.id, 'insert');
CREATE TRIGGER double_it BEFORE UPDATE ON orders FOR EACH ROW SET NEW.n = NEW.n * 2;
-- changes
INSERT INTO orders VALUES (1, 1), (2, 2);
UPDATE orders o JOIN audit a ON a.order_id = o.id SET o.n = 5, a.what = 'joined';
TRUNCATE audit;
INSERT INTO orders VALUES (3, 3);
