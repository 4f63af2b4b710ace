job: personal
output: personal
k: 4
catalog: catalog.csv
events: events.csv
fields:
  title:
    kind: text
  look:
    kind: vector
users: users.csv
user_fields:
  town:
    kind: category
  email:
    kind: category
audiences:
  k: 5
