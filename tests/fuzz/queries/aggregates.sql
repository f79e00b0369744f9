SELECT city, count(*), sum(price) / count(grams) AS r, stddev(price), var_pop(price), count(DISTINCT user),
  avg(grams) FILTER (WHERE online), min(city), round(max(price) * -1.5e3, 2), abs(sum(price) // 7 % 3)
FROM facts GROUP BY ALL HAVING count(*) > 0 ORDER BY r DESC NULLS FIRST LIMIT 5 OFFSET 1;
