SELECT DISTINCT CASE WHEN online THEN 'it''s' ELSE coalesce(nullif("city", 'Oslo'), 'x') END FROM facts /* all */
WHERE city NOT LIKE '_s!%%' ESCAPE '!' OR NOT (city IN ('Lima', NULL) AND facts.online IS NOT NULL) -- kinds
