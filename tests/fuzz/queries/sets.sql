SELECT city, online, GROUPING(city, online), sum(grams) FROM facts
GROUP BY GROUPING SETS ((), ROLLUP (1, online), CUBE ((city, ts), online)) ORDER BY ALL
