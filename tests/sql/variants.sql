CREATE TABLE t (id INT, v VARIANT, a ARRAY, l ARRAY(INT), m MAP(INT, VARCHAR));
INSERT INTO t SELECT 1, {'userId': 1, 'Name': 'Bob', 'p': 10, 'q': 9.4}, ['abc', 2, {'b': [1, 'x']}], [7, 8], MAP([0], ['zero']);
INSERT INTO t (id, v) VALUES (2, parse_json('"x"')), (3, [1, '2']), (4, NULL);
UPDATE t SET v = [{'a': 1}, {'b': 2}] WHERE id = 4;
SELECT v FROM t ORDER BY id;
--> {"Name":"Bob","p":10,"q":9.4,"userId":1}
--> "x"
--> [1,"2"]
--> [{"a":1},{"b":2}]
SELECT l[0], l[id], get(l, 1), l[2], l[-2], m[0], a[0]::string, a[2]:b[1]::string, v['Name']::string FROM t WHERE id = 1;
--> 7 | 8 | 8 | NULL | NULL | zero | abc | x | Bob
SELECT array_agg(id ORDER BY id)[0], split('a,b', ',')[1], split('a,b', ',')[min(id)], [5, 6][0] FROM t;
--> 1 | b | b | 5
SELECT array_size(a), array_size(l), array_size(v) FROM t WHERE id = 1;
--> 3 | 2 | NULL
SELECT v::string FROM t WHERE v = 'x';
--> x
SELECT upper(v:Name), v:Name || '!', to_varchar(v:Name), coalesce(v:no, v:Name)::string, v:p + 1 FROM t
  WHERE v:Name LIKE 'B%' AND v:Name = 'Bob' AND v:q > 9 AND v:p IN (10) AND id < 2;
--> BOB | Bob! | Bob | Bob | 11.0
SELECT x::string, sum(p) FROM (SELECT v:Name AS x, v:p AS p FROM t WHERE id = 1) GROUP BY 1;
--> Bob | 10.0
SELECT max(v:p) FROM t;
--> 10
SELECT id FROM t WHERE v:p > v:q;
--> 1
SELECT max(id), min(id + 1) FROM t HAVING max(id) > min(id) ORDER BY max(id);
--> 4 | 2
SELECT count(*) FROM t WHERE id > 2.5 AND id::string LIKE '_' AND id * 2 = 8;
--> 1
SELECT MAP(['k'], [1])[k] FROM (SELECT 'k' AS k);
--> 1
