SELECT date_trunc('month', ts), year(ts) + quarter(ts), extract(dow FROM ts)::DOUBLE, CAST(ts AS DATE), max(ts),
  CASE week(ts) WHEN 5 THEN day(ts) END, CAST(sum(price) AS BIGINT)
FROM facts WHERE ts >= DATE '2026-01-01' AND ts < TIMESTAMP '2026-03-01 00:00:00' AND month(ts) BETWEEN 1 AND 2
GROUP BY ALL
