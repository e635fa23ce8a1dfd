-- A file that is written, locked and mapped, with an index and a rollback.
PRAGMA journal_mode = WAL;
PRAGMA mmap_size = 10000000;
CREATE TABLE numbers AS
    WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series LIMIT 50000)
    SELECT n, printf('%x', n * n % 1009) AS name FROM series;
CREATE INDEX by_name ON numbers(name);
BEGIN;
DELETE FROM numbers WHERE n % 2;
ROLLBACK;
SELECT name, count(*), sum(n) FROM numbers GROUP BY name ORDER BY 3 DESC LIMIT 5;
PRAGMA integrity_check;
