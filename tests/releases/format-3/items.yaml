job: items
output: items
k: 4
catalog: catalog.csv
events: events.csv
fields:
  title:
    kind: text
  look:
    kind: vector
  shelf:
    kind: category
