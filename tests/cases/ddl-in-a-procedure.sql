-- DDL on a real table is followed when a procedure has used a temporary table before it.
-- schema
CREATE TABLE report (n INT);
DELIMITER //
CREATE PROCEDURE refresh() BEGIN
  CREATE TEMPORARY TABLE figures AS SELECT 1 AS n;
  TRUNCATE report;
  INSERT INTO report SELECT n FROM figures;
  ALTER TABLE report ADD KEY (n);
  DROP TEMPORARY TABLE figures;
END //
DELIMITER ;
-- changes
CALL refresh();
CALL refresh();
