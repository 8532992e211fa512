-- A small shop, with an event that keeps placing, shipping and deleting orders.
CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;

CREATE TABLE customers (
  id INT PRIMARY KEY,
  email VARCHAR(60) NOT NULL UNIQUE,
  spent DECIMAL(12, 2) NOT NULL DEFAULT 0
);

CREATE TABLE orders (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  customer_id INT NOT NULL,
  status ENUM('placed', 'shipped') NOT NULL DEFAULT 'placed',
  total DECIMAL(8, 2) NOT NULL,
  details JSON,
  placed_at TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  KEY (status),
  FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE
);

SET cte_max_recursion_depth = 50000;
INSERT INTO customers (id, email)
WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 50000)
SELECT n, CONCAT('customer', n, '@example.com') FROM s;

DELIMITER //
CREATE EVENT traffic ON SCHEDULE EVERY 1 SECOND DO
BEGIN
  DECLARE buyer INT;
  DECLARE placed INT DEFAULT 0;
  UPDATE orders SET status = 'shipped' WHERE status = 'placed';
  DELETE FROM orders WHERE placed_at < NOW() - INTERVAL 1 HOUR ORDER BY id LIMIT 100;
  WHILE placed < 20 DO
    SET buyer = 1 + FLOOR(RAND() * 50000), placed = placed + 1;
    START TRANSACTION;
    INSERT INTO orders (customer_id, total, details) VALUES (buyer, placed * 4.99, JSON_OBJECT('items', placed));
    UPDATE customers SET spent = spent + placed * 4.99 WHERE id = buyer;
    COMMIT;
  END WHILE;
END //
