import json, re

rows = [{'name': 'row %d' % i, 'tags': [str(i % 7)] * 3} for i in range(1000)]
for round in range(100):
    text = json.dumps(sorted(rows, key=lambda row: row['name'][::-1]))
    total = sum(len(word) for word in re.findall('[a-z]+', text)) + len(json.loads(text))
